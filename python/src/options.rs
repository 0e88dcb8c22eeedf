//! The library's options, from the command's names and values.

use crate::errors;
use hotswap::{Detail, Error, VerifyOptions};
use pyo3::prelude::*;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

#[pyclass(frozen, module = "hotswap_rewrite._native")]
pub struct Options {
    rewriting: hotswap::Options,
    verifying: VerifyOptions,
}

#[pymethods]
impl Options {
    /// Each setting is a name and a value; a switch has no value.
    #[new]
    fn new(
        py: Python,
        settings: Vec<(String, Option<String>)>,
        isa: Option<(String, String)>,
    ) -> PyResult<Options> {
        let parse = || {
            let (mut rewriting, mut verifying) = (hotswap::Options::new(), VerifyOptions::new());
            if let Some((source, target)) = &isa {
                rewriting = rewriting.isa(source, target)?;
                verifying = verifying.isa(source, target)?;
            }
            let options = Options { rewriting, verifying };
            settings.iter().try_fold(options, |it, (name, value)| it.with(name, value.as_deref()))
        };
        parse().map_err(|error| errors::of(py, &error))
    }
}

impl Options {
    fn with(self, name: &str, value: Option<&str>) -> Result<Options, Error> {
        let Options { mut rewriting, mut verifying } = self;
        let invalid = || {
            let value = value.map_or("True".into(), |value| format!("{value:?}"));
            Error::InvalidOption(format!("{} cannot be {value}", name.replace('-', "_")))
        };
        match (name, value) {
            ("preset", Some(value)) => rewriting = rewriting.preset(value.parse()?),
            ("placement", Some(value)) => rewriting = rewriting.placement(value.parse()?),
            ("on-failure", Some(value)) => rewriting = rewriting.on_failure(value.parse()?),
            ("device-name", Some(value)) => rewriting = rewriting.device_name(value.parse()?),
            ("rule", Some(value)) => {
                let (id, mode) = value.split_once('=').ok_or_else(invalid)?;
                rewriting = rewriting.rule(id, mode)?;
            }
            ("jobs", Some(value)) => {
                let jobs = value.parse().map_err(|_| invalid())?;
                (rewriting, verifying) = (rewriting.jobs(jobs), verifying.jobs(jobs));
            }
            ("strict-mode", None) => {
                (rewriting, verifying) = (rewriting.strict_mode(true), verifying.strict_mode(true));
            }
            ("entry-trampolines", None) => rewriting = rewriting.entry_trampolines(true),
            ("brief", None) => rewriting = rewriting.detail(Detail::Counts),
            // A call that has these goes to the command.
            ("exclude" | "only", Some(_)) => {}
            _ => return Err(invalid()),
        }
        Ok(Options { rewriting, verifying })
    }

    pub fn rewriting(&self, stop: Arc<AtomicBool>) -> hotswap::Options {
        self.rewriting.clone().stop_when(stop)
    }

    pub fn verifying(&self, stop: Arc<AtomicBool>) -> VerifyOptions {
        self.verifying.clone().stop_when(stop)
    }
}
