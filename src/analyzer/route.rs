//! Which analyzers a camera's looks go to.

use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Analyzer {
    #[default]
    Local,
    Remote(String),
}

impl Analyzer {
    pub const LOCAL_NAME: &str = "local";

    pub fn named(name: &str) -> Self {
        if name == Self::LOCAL_NAME { Self::Local } else { Self::Remote(name.into()) }
    }
}

/// By default nothing leaves the box.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub primary: Analyzer,
    /// Takes a look that the primary left unanswered.
    pub backup: Option<Analyzer>,
    /// Settles the kinds that a look left unsure.
    pub second_opinion: Option<Analyzer>,
    /// What each remote analyzer has for one look, with all its crops and retries.
    pub deadline: Duration,
    pub blur_heads: bool,
}

impl Default for Route {
    fn default() -> Self {
        let deadline = Duration::from_secs(30);
        Self { primary: Analyzer::Local, backup: None, second_opinion: None, deadline, blur_heads: true }
    }
}

impl Route {
    fn analyzers(&self) -> impl Iterator<Item = &Analyzer> {
        std::iter::once(&self.primary).chain(&self.backup).chain(&self.second_opinion)
    }

    pub fn needs_local_model(&self) -> bool {
        self.analyzers().any(|each| *each == Analyzer::Local)
    }

    pub fn remotes(&self) -> impl Iterator<Item = &str> {
        self.analyzers().filter_map(|each| if let Analyzer::Remote(name) = each { Some(&**name) } else { None })
    }
}

/// Who gave an answer, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Witness {
    pub analyzer: &'static str,
    /// Whether it was said in words, so that its margin is only one of three values.
    pub stated: bool,
}

impl Witness {
    pub const LOCAL: Self = Self { analyzer: Analyzer::LOCAL_NAME, stated: false };
}
