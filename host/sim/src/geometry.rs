//! Points and rectangles on a home's plan.

use serde::{Deserialize, Serialize};

/// Metres from the plan's top left corner.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    pub(crate) fn distance(self, other: Self) -> f64 {
        (other.x - self.x).hypot(other.y - self.y)
    }

    pub(crate) fn toward(self, other: Self, share: f64) -> Self {
        Self { x: self.x + (other.x - self.x) * share, y: self.y + (other.y - self.y) * share }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub(crate) fn centre(self) -> Point {
        Point { x: self.x + self.width / 2.0, y: self.y + self.height / 2.0 }
    }

    pub(crate) fn nearest(self, to: Point) -> Point {
        Point {
            x: to.x.clamp(self.x, self.x + self.width),
            y: to.y.clamp(self.y, self.y + self.height),
        }
    }

    pub(crate) fn contains(self, point: Point) -> bool {
        self.nearest(point) == point
    }

    /// The nearest point on the line along the middle of the longer side.
    pub(crate) fn lane(self, to: Point) -> Point {
        let (nearest, centre) = (self.nearest(to), self.centre());
        if self.width >= self.height {
            Point { y: centre.y, ..nearest }
        } else {
            Point { x: centre.x, ..nearest }
        }
    }

    pub(crate) fn is_sound(self) -> bool {
        [self.x, self.y].iter().all(|corner| corner.abs() <= 1000.0)
            && [self.width, self.height].iter().all(|side| (0.1..=1000.0).contains(side))
    }
}
