//! Product schedules: routines that the robot starts by itself, at a local time of day.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Weekday};
use serde_json::{Value, json};

use crate::{
    Deed, Failure, Simulator,
    action::{Routine, ScheduleAction},
};

const MAX_SCHEDULES: usize = 100;

struct Schedule {
    routine: Routine,
    time: NaiveTime,
    /// Empty for every day.
    days: Vec<Weekday>,
    position: Option<String>,
    active: bool,
    last_run: Option<NaiveDate>,
}

#[derive(Default)]
pub(crate) struct Schedules {
    by_id: BTreeMap<String, Schedule>,
    ids_given: u64,
    holidays: BTreeSet<NaiveDate>,
    run_on_holiday: bool,
}

impl Schedule {
    fn view(&self, id: &str) -> Value {
        json!({
            "schedule_id": id,
            "type": self.routine,
            "time": self.time.format("%H:%M").to_string(),
            "days": self.days.iter().map(|day| day.to_string().to_lowercase()).collect::<Vec<_>>(),
            "position": self.position,
            "active": self.active,
        })
    }
}

impl Schedules {
    pub fn views(&self) -> Vec<Value> {
        self.by_id.iter().map(|(id, schedule)| schedule.view(id)).collect()
    }

    fn get(&mut self, id: &str) -> Result<&mut Schedule, Failure> {
        self.by_id.get_mut(id).ok_or_else(|| Failure::new("SCHEDULE_NOT_FOUND"))
    }

    fn holiday_view(&self) -> Value {
        json!({ "dates": self.holidays, "run_on_holiday": self.run_on_holiday })
    }

    /// The first run within a year of `from`.
    fn next_run(&self, from: NaiveDateTime) -> Option<(NaiveDateTime, &String)> {
        let active = self.by_id.iter().filter(|(_, schedule)| schedule.active);
        let runs = active.filter_map(|(id, schedule)| {
            let day = from.date().iter_days().take(366).find(|day| {
                day.and_time(schedule.time) >= from
                    && schedule.last_run != Some(*day)
                    && (schedule.days.is_empty() || schedule.days.contains(&day.weekday()))
                    && (self.run_on_holiday || !self.holidays.contains(day))
            })?;
            Some((day.and_time(schedule.time), id))
        });
        runs.min()
    }
}

impl Simulator {
    pub(super) fn manage_schedules(&mut self, action: ScheduleAction) -> Result<Value, Failure> {
        use ScheduleAction::*;

        if let AddSchedule { position: Some(room), .. }
        | EditSchedule { position: Some(room), .. } = &action
        {
            self.mapped_room(room)?;
        }
        let now = self.local_time();
        let book = &mut self.schedules;
        let result = match action {
            Getschedule {} => {
                return Ok(json!({ "schedules": book.views(), "count": book.by_id.len() }));
            }
            GetScheduleHolidays {} => return Ok(book.holiday_view()),
            GetUpComingSchedule {} => {
                let next = book.next_run(now).map(|(_, id)| book.by_id[id].view(id));
                let mut result = next.clone().unwrap_or_default();
                result["found"] = json!(next.is_some());
                return Ok(result);
            }
            AddSchedule { .. } if book.by_id.len() >= MAX_SCHEDULES => {
                return Err(Failure::invalid("the robot holds no more schedules"));
            }
            AddSchedule { r#type: routine, time, days, position } => {
                book.ids_given += 1;
                let id = format!("schedule_{}", book.ids_given);
                let schedule =
                    Schedule { routine, time, days, position, active: true, last_run: None };
                book.by_id.entry(id.clone()).or_insert(schedule).view(&id)
            }
            EditSchedule { schedule_id, time, days, position } => {
                let schedule = book.get(&schedule_id)?;
                schedule.time = time.unwrap_or(schedule.time);
                schedule.days = days.unwrap_or(schedule.days.clone());
                schedule.position = position.or(schedule.position.take());
                schedule.view(&schedule_id)
            }
            SetActiveSchedule { schedule_id, active } => {
                let schedule = book.get(&schedule_id)?;
                schedule.active = active;
                schedule.view(&schedule_id)
            }
            DeleteSchedule { schedule_id } => {
                book.get(&schedule_id)?;
                book.by_id.remove(&schedule_id);
                json!({ "schedule_id": schedule_id, "deleted": true })
            }
            SetScheduleExecuted { schedule_id } => {
                book.get(&schedule_id)?.last_run = Some(now.date());
                json!({ "schedule_id": schedule_id })
            }
            Callschedule { schedule_id } => {
                self.run_schedule(&schedule_id, now.date())?;
                json!({ "schedule_id": schedule_id })
            }
            SetScheduleHolidays { dates } => {
                book.holidays.extend(dates);
                book.holiday_view()
            }
            RemoveScheduleHoliday { date } => {
                book.holidays.remove(&date);
                book.holiday_view()
            }
            SetScheduleExecutionOnHoliday { enabled } => {
                book.run_on_holiday = enabled;
                book.holiday_view()
            }
        };
        self.record(Deed::Changed { what: "schedules".to_owned(), to: result.clone() });
        Ok(result)
    }

    /// Starts each routine whose minute this is.
    pub(crate) fn run_due_schedules(&mut self) {
        let now = self.local_time();
        while let Some((at, id)) = self.schedules.next_run(now - TimeDelta::seconds(59))
            && at <= now
        {
            // A build that lacks the routine's method skips it; it still counts as run.
            self.run_schedule(&id.clone(), at.date()).ok();
        }
    }

    fn run_schedule(&mut self, id: &str, day: NaiveDate) -> Result<String, Failure> {
        let schedule = self.schedules.get(id)?;
        schedule.last_run = Some(day);
        let params =
            json!({ "action": "start", "type": schedule.routine, "position": schedule.position });
        let method = match schedule.routine {
            Routine::Clean => "setAirCleanerOperation",
            Routine::Security => "startSecurityMode",
            Routine::Welcome | Routine::Wakeup | Routine::Relax => "interSchedule",
        };
        self.submit_local(method, params)
    }

    fn local_time(&self) -> NaiveDateTime {
        let offset_ms = i64::from(self.home.utc_offset_minutes) * 60_000;
        let ms = i64::try_from(self.clock.wall().saturating_add_signed(offset_ms)).ok();
        ms.and_then(DateTime::from_timestamp_millis).unwrap_or_default().naive_utc()
    }
}
