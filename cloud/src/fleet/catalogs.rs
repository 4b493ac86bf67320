//! Each robot's catalog: the provisioned one, with the vocabulary that the robot was taught.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use a1_bridge::Catalog;

use super::Member;

/// Building a catalog takes milliseconds, and a fleet has only a few vocabularies at a time.
const KEPT: usize = 16;

pub struct Catalogs {
    provisioned: Arc<Catalog>,
    /// Newest first. A vocabulary that does not fit has no catalog.
    taught: Mutex<VecDeque<(String, Option<Arc<Catalog>>)>>,
}

impl Catalogs {
    pub fn new(provisioned: Arc<Catalog>) -> Self {
        Self { provisioned, taught: Mutex::default() }
    }

    pub fn provisioned(&self) -> &Arc<Catalog> {
        &self.provisioned
    }

    /// The one by which the robot will judge a plan that is sent now.
    pub fn of(&self, member: &Member) -> Arc<Catalog> {
        let taught = member.expected_vocabularies().find_map(|text| self.with(text));
        taught.unwrap_or_else(|| self.provisioned.clone())
    }

    fn with(&self, vocabulary: &str) -> Option<Arc<Catalog>> {
        let mut taught = self.taught.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, catalog)) = taught.iter().find(|(text, _)| text == vocabulary) {
            return catalog.clone();
        }
        let catalog = self.provisioned.with_vocabulary(vocabulary).ok();
        taught.truncate(KEPT - 1);
        taught.push_front((vocabulary.to_owned(), catalog.clone()));
        catalog
    }
}
