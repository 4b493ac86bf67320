//! What one robot can do, for a planner with structured output.

use a1_bridge::catalog::{Capability, ParamSpec, ParamType};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Surroundings;

const ANSWER_RULES: &str = "\
Answer with one JSON object.
- say: what the robot says now, in Korean. Never call a step done: the robot reports the end itself.
- expect_reply: true if say is a question. Ask, and give no steps, if a request is unclear.
- steps: only what was asked for. They start together unless depends_on orders them.
  - route ODL: the robot does it. Give capability and params.
  - route SCH: a wait. Give delayMs, and put its id in the depends_on of what comes after it.
  - condition: the step runs only if it holds. Its path is a context field, or steps.ID.FIELD for a result.
  - A parameter {\"from\": \"ID.FIELD\"} takes a field of an earlier step's result.
- active_workflow: what to do with the workflow that is running or held.
  keep (the default), cancel, pause, resume, retry (try what is left again), replan (these steps replace what is
  left), extend (add these steps, under new ids). A completed step is never run again under its id.
  stop ends all moving and cleaning, also with no workflow: give it, with no steps, when the user says to stop.
- desired_effects: only for a wish that names no action. Each names the step that brings it about.";

const CLOUD_RULES: &str = "\
Steps for the cloud have a purpose, and no capability. They use the step in input_from.
- route FRG: a lookup, such as the weather. A robot's step with input_from it runs only if the lookup says so.
- route DEF: words for the user, made from earlier results. A read needs one, or the user never hears its result.";

#[derive(Clone, Debug, Serialize)]
pub struct Vocabulary {
    /// For a prompt: the rules of an answer, and the capabilities, rooms, settings and context fields.
    pub description: String,
    /// The JSON Schema of an answer.
    pub schema: Value,
}

impl Vocabulary {
    pub fn of(robot: &Surroundings) -> Self {
        let catalog = &robot.catalog;
        let is_offered = |it: &&Capability| robot.has(&it.name) && catalog.is_connected(it);
        let capabilities: Vec<_> =
            catalog.capabilities().map(AsRef::as_ref).filter(is_offered).collect();
        Self { description: describe(&capabilities, robot), schema: schema(&capabilities, robot) }
    }
}

fn describe(capabilities: &[&Capability], robot: &Surroundings) -> String {
    let list = |items: Vec<String>| items.join(", ");
    let typed =
        |(name, spec): (&str, &ParamSpec), mark| format!("{name}{mark}: {}", brief_type(spec));
    let mut lines = vec![ANSWER_RULES.to_owned()];
    lines.extend(robot.rules.runs_cloud_steps.then(|| CLOUD_RULES.to_owned()));
    lines.push(
        "Capabilities, with ? for an optional parameter, and -> for the result's fields:"
            .to_owned(),
    );
    for Capability { name, params, label, results, effect, .. } in capabilities {
        let params = params
            .iter()
            .map(|(name, spec)| typed((name, spec), if spec.required { "" } else { "?" }));
        let results = effect.is_read().then(|| format!(" -> {}", results.join(", ")));
        lines.push(format!(
            "{name}({}) {label}{}",
            list(params.collect()),
            results.unwrap_or_default()
        ));
    }
    let catalog = &robot.catalog;
    lines.push(format!("Settings: {}", list(catalog.settings().map(|it| typed(it, "")).collect())));
    let fields = catalog.context_fields().filter(|(source, ..)| *source != "settings");
    let fields = fields.map(|(source, field, _)| format!("{source}.{field}"));
    lines.push(format!("Context fields: {}, settings.KEY", list(fields.collect())));
    // As JSON, so that a room's name cannot pass for a rule.
    lines.extend(room_names(robot).map(|rooms| format!("Rooms: {rooms}")));
    lines.join("\n")
}

fn brief_type(spec: &ParamSpec) -> String {
    let one = match (spec.kind, &spec.min, &spec.max) {
        _ if !spec.values.is_empty() => spec.values.join("|"),
        (ParamType::Integer | ParamType::Decimal, Some(min), Some(max)) => format!("{min}..{max}"),
        (ParamType::Time, ..) => "HH:MM".to_owned(),
        (ParamType::Date, ..) => "YYYY-MM-DD".to_owned(),
        (kind, ..) => json!(kind).as_str().unwrap_or_default().to_owned(),
    };
    if spec.list { format!("[{one}]") } else { one }
}

fn room_names(robot: &Surroundings) -> Option<Value> {
    let rooms = robot.rooms.as_ref().filter(|rooms| !rooms.is_empty())?;
    Some(rooms.iter().map(|room| room.name.as_str()).collect())
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// One shape for all steps, since small models and some endpoints fail on a long `anyOf`. It allows
/// more than admission does.
fn schema(capabilities: &[&Capability], robot: &Surroundings) -> Value {
    let text = json!({"type": "string"});
    let mut forms = std::collections::BTreeMap::<&str, Vec<Value>>::new();
    for (name, spec) in capabilities.iter().flat_map(|capability| &capability.params) {
        let (known, form) = (forms.entry(name).or_default(), param_schema(spec, robot));
        known.extend((!known.contains(&form)).then_some(form));
    }
    let from = object(json!({"from": text}), &["from"]);
    let either = |(name, forms): (&str, Vec<Value>)| {
        (name.to_owned(), json!({"anyOf": ([forms, vec![from.clone()]].concat())}))
    };
    let params: Map<_, _> = forms.into_iter().map(either).collect();

    let names: Vec<_> = capabilities.iter().map(|capability| &capability.name).collect();
    let routes = if robot.rules.runs_cloud_steps {
        &["ODL", "SCH", "FRG", "DEF"][..]
    } else {
        &["ODL", "SCH"]
    };
    let op = json!({"type": "string", "enum": ["==", "!=", "<", "<=", ">", ">="]});
    let step = json!({
        "id": text,
        "route": {"type": "string", "enum": routes},
        "purpose": text,
        "capability": {"type": "string", "enum": names},
        "params": object(params.into(), &[]),
        "depends_on": {"type": "array", "items": text},
        "input_from": text,
        "delayMs": {"type": "integer", "minimum": 0},
        "condition": object(json!({"path": text, "op": op, "value": any_scalar()}), &["path", "op", "value"]),
        "optional": {"type": "boolean"},
    });
    let verbs = ["keep", "stop", "cancel", "pause", "resume", "retry", "replan", "extend"];
    let answer = json!({
        "active_workflow": {"type": "string", "enum": verbs},
        "workflow_id": text,
        "steps": {"type": "array", "items": object(step, &["id", "route"])},
        "desired_effects": {"type": "array", "items": object(json!({"step": text, "capability": text}), &["step"])},
        "say": text,
        "expect_reply": {"type": "boolean"},
    });
    object(answer, &["say"])
}

fn any_scalar() -> Value {
    json!({"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}]})
}

fn param_schema(spec: &ParamSpec, robot: &Surroundings) -> Value {
    let among = |values: Option<Value>| {
        values.map_or(json!({"type": "string"}), |it| json!({"type": "string", "enum": it}))
    };
    let one = match spec.kind {
        ParamType::Integer => json!({"type": "integer"}),
        ParamType::Decimal => json!({"type": "number"}),
        ParamType::Bool => json!({"type": "boolean"}),
        ParamType::SettingValue => any_scalar(),
        // No list of rooms: a model that had to pick one would go to a room that nobody asked for.
        ParamType::Room => among(None),
        ParamType::Setting => among(Some(robot.catalog.settings().map(|(key, _)| key).collect())),
        ParamType::Text | ParamType::Time | ParamType::Date => {
            among((!spec.values.is_empty()).then(|| json!(spec.values)))
        }
    };
    if spec.list { json!({"type": "array", "items": one}) } else { one }
}
