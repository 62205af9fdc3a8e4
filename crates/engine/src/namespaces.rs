//! Namespaces' settings. What one leaves out comes from those of `*`.

use imbl::OrdMap;
use quorate_model::{Name, Namespace, Notify, Span, Spec, limits};

use crate::state::State;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Namespaces(pub OrdMap<Name, Namespace>);

impl Namespaces {
    pub(crate) fn setting<'a, T>(
        &'a self,
        namespace: &str,
        field: impl Fn(&'a Namespace) -> Option<T>,
    ) -> Option<T> {
        let stated = [namespace, Namespace::ALL].into_iter();
        stated.filter_map(|name| field(self.0.get(name)?)).next()
    }

    pub(crate) fn default_notify(&self, namespace: &str) -> &[Notify] {
        (self.setting(namespace, |settings| settings.notify.as_deref())).unwrap_or_default()
    }

    pub(crate) fn notify_of<'a>(&'a self, spec: &'a Spec) -> &'a [Notify] {
        match &*spec.notify {
            [] => self.default_notify(&spec.key.namespace),
            own => own,
        }
    }
}

impl State {
    /// The namespaces that have settings, by name. `*` stands for all that do not say otherwise.
    pub fn namespaces(&self) -> impl Iterator<Item = (&Name, &Namespace)> {
        self.context.namespaces.0.iter()
    }

    /// How long a namespace's finished runs are kept.
    pub fn keep(&self, namespace: &str) -> Span {
        let keep = (self.context.namespaces).setting(namespace, |settings| settings.keep);
        keep.unwrap_or(limits::DEFAULT_KEEP)
    }

    /// Who is told of the runs of a namespace's jobs that have no `notify`.
    pub fn default_notify(&self, namespace: &str) -> &[Notify] {
        self.context.namespaces.default_notify(namespace)
    }

    /// Who is told of the job's runs.
    pub fn notify_of<'a>(&'a self, spec: &'a Spec) -> &'a [Notify] {
        self.context.namespaces.notify_of(spec)
    }

    pub(crate) fn put_namespace(&mut self, name: Name, settings: Namespace) {
        let before = self.context.namespaces.clone();
        match settings == Namespace::default() {
            true => self.context.namespaces.0.remove(&name),
            false => self.context.namespaces.0.insert(name.clone(), settings),
        };
        self.redirect_default_alerts(&name, &before);
    }
}
