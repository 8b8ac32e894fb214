//! Handles for the customers of a platform, and what keeps them apart.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::handle::{Orchestrator, Reach};
use crate::embedding::{Account, Tenant};
use crate::job::Services;
use crate::model::{Code, Failure, Result};
use crate::store::JobRecord;

impl Orchestrator {
    /// A handle that sees only this tenant's work. Tenants take turns at the engine, and each has its own
    /// `sandbox.max_commands`. Tenants who share a repository can read each other's branches in it.
    pub async fn tenant(&self, tenant: Tenant) -> Result<Self> {
        self.require_host("act as another tenant")?;
        if !(1..=200).contains(&tenant.name.len()) {
            let failure = Failure::new(Code::InvalidInput, "a tenant's name is empty, or over 200 bytes");
            return Err(failure.hint("Give the id by which your program knows it."));
        }
        let store = self.store().seen_by(&tenant.name);
        let mut known = self.shared.tenants.lock().await;
        let (number, spent) = match known.get(&tenant.name) {
            Some(account) => account.clone(),
            None => (known.len() as u64 + 1, Arc::new(AtomicU64::new(store.tokens_spent().await?))),
        };
        known.insert(tenant.name.clone(), (number, spent.clone()));
        let mut services = Services::clone(&self.services).with_store(store);
        services.account = Some(Arc::new(Account { tenant, number, spent }));
        let mut handle = self.with_services(services);
        handle.reach = Reach { cancel: self.reach.cancel.child_token(), ..Reach::default() };
        Ok(handle)
    }

    pub(super) fn tenant_name(&self) -> Option<String> {
        self.services.tenant().map(|tenant| tenant.name.clone())
    }

    pub(super) fn require_host(&self, to: &str) -> Result<()> {
        let refusal = || Failure::new(Code::NotAllowed, format!("a tenant's handle can't {to}"));
        self.services.tenant().map_or(Ok(()), |_| Err(refusal().hint("Use the orchestrator's own handle.")))
    }

    /// A session's conversation holds its tenant's prompts and files.
    pub(super) async fn require_own_session(&self, checkout: &str, name: &str) -> Result<()> {
        let Some(session) = self.store().session(checkout, name).await? else { return Ok(()) };
        for task in session.tasks.iter().chain(&session.last_writer) {
            if self.store().job(task).await.is_ok_and(|job| job.request.tenant != self.tenant_name()) {
                let failure = Failure::new(Code::NotAllowed, format!("the session `{name}` is another tenant's"));
                return Err(failure.hint("Choose another name."));
            }
        }
        Ok(())
    }

    /// Work goes on only under the hooks, the key and the budget that it began under.
    pub(super) fn require_same_terms(&self, JobRecord { id, request, .. }: &JobRecord) -> Result<()> {
        let own = self.services.hooks.names();
        let lacking = Vec::from_iter(request.hooks.iter().filter(|hook| !own.contains(hook)).map(String::as_str));
        let message = match &request.tenant {
            Some(tenant) if request.tenant != self.tenant_name() => {
                format!("{id} was started for the tenant `{tenant}`")
            }
            _ if !lacking.is_empty() => {
                format!("{id} was started under hooks that are absent here: {}", lacking.join(", "))
            }
            _ => return Ok(()),
        };
        Err(Failure::new(Code::NotAllowed, message).hint("Go on with it from the program that started it."))
    }
}
