//! The cloud's last `configure`, to its record and back.

use std::sync::Arc;

use super::records::ConfigurationRecord;
use super::{decode, encode};
use crate::catalog::Catalog;
use crate::contract::{Configure, Restrictions};
use crate::runner::environment::{Configuration, Environment};
use crate::store::{Key, Storage, StoreError};

const CONFIGURATION: &[u8] = b"g";

pub fn save_configuration(command: &Configure, env: &mut Environment) {
    let Restrictions { mode, disabled } = command.policy.clone();
    let record = ConfigurationRecord {
        provisioning: env.config.provisioning,
        version: command.version,
        vocabulary: command.vocabulary.clone(),
        mode,
        disabled,
    };
    env.writes.put(CONFIGURATION.to_vec(), encode(&record));
}

/// Also gives the catalog in force. What was sent to another provisioning becomes `obsolete`.
pub fn load(
    storage: &dyn Storage,
    provisioning: u64,
    provisioned: &Arc<Catalog>,
    obsolete: &mut Vec<Key>,
) -> Result<Option<(Configuration, Arc<Catalog>)>, StoreError> {
    let Some(bytes) = storage.get(CONFIGURATION)? else { return Ok(None) };
    let record: ConfigurationRecord = decode(&bytes)?;
    if record.provisioning != provisioning {
        log::info!("provisioned anew, so configuration {} is dropped", record.version);
        obsolete.push(CONFIGURATION.to_vec());
        return Ok(None);
    }
    let ConfigurationRecord { version, vocabulary, mode, disabled, .. } = record;
    let restrictions = Restrictions { mode, disabled };
    Ok(Some(match provisioned.with_vocabulary(&vocabulary) {
        Ok(catalog) => {
            (Configuration { version, stored_version: version, vocabulary, restrictions }, catalog)
        }
        // The rights stay away. With no version in its `hello`, the robot gets a `configure` again.
        Err(cause) => {
            log::error!(
                "the vocabulary of configuration {version} does not fit this release: {cause}"
            );
            (Configuration { restrictions, ..Configuration::default() }, Arc::clone(provisioned))
        }
    }))
}
