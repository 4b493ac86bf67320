//! What the policy lets run: the provisioned one, and whatever the cloud has taken away from it.

use crate::catalog::{Capability, Catalog, Effect};
use crate::contract::{Mode, ReasonCode, Rejection, Restrictions};

#[derive(Clone, Copy, Default)]
pub struct Rights<'a> {
    /// From the settings.
    pub mode: Mode,
    pub disabled: &'a [String],
    /// From the cloud's `configure`.
    pub restrictions: Option<&'a Restrictions>,
}

impl Rights<'_> {
    pub fn allow(self, capability: &Capability) -> bool {
        self.obstacle(capability).is_none()
    }

    pub fn check(self, capability: &Capability) -> Result<(), Rejection> {
        let Some(setting) = self.obstacle(capability) else { return Ok(()) };
        let detail = format!("capability: {setting} does not allow {}", capability.name);
        Err(Rejection::new(ReasonCode::MODE_RESTRICTED, detail))
    }

    /// The setting that forbids it, if one does. The cloud can forbid no kind of stop.
    fn obstacle(self, capability: &Capability) -> Option<&'static str> {
        let by_cloud = self.restrictions.filter(|_| !capability.is_stop());
        let cloud_mode = by_cloud.and_then(|restrictions| restrictions.mode).unwrap_or_default();
        let cloud_disabled = by_cloud.iter().flat_map(|restrictions| &restrictions.disabled);
        if !mode_allows(self.mode.max(cloud_mode), capability) {
            Some("policy.mode")
        } else if self.disabled.iter().chain(cloud_disabled).any(|name| capability.is_named(name)) {
            Some("policy.disabled")
        } else {
            None
        }
    }

    pub fn mode_in_force(self) -> Mode {
        self.mode.max(self.restrictions.and_then(|it| it.mode).unwrap_or_default())
    }
}

fn mode_allows(mode: Mode, capability: &Capability) -> bool {
    capability.safety_stop
        || match mode {
            Mode::Full => true,
            Mode::NonMotion => capability.effect != Effect::Motion,
            Mode::Shadow => capability.effect.is_read(),
        }
}

/// Each name in a `disabled` list must be that of a capability, and of no stop.
pub fn check_disabled(names: &[String], catalog: &Catalog) -> Result<(), String> {
    for name in names {
        match catalog.capabilities().find(|capability| capability.is_named(name)) {
            Some(stop) if stop.is_stop() => {
                return Err(format!("{name} is a stop, and a stop cannot be disabled"));
            }
            Some(_) => {}
            None => return Err(catalog.unknown_capability(name)),
        }
    }
    Ok(())
}
