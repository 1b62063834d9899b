//! What a caller with a scope sees of an incident.

use super::record::Incident;
use crate::engine::fleet::Index;
use crate::http::Scope;
use crate::model::Status;

pub enum ScopedIncident {
    /// All devices that its cause describes are in the scope.
    Whole(Incident),
    /// It also has other devices. What is left tells nothing of those.
    Part(Incident),
}

impl ScopedIncident {
    /// `None` if it does not affect the scope. Once it has resolved, only the counts of the whole are known, so a
    /// shared incident is shown only while it is open.
    pub fn of(mut incident: Incident, scope: &Scope, index: &Index) -> Option<Self> {
        if !scope.is_limited() {
            return Some(Self::Whole(incident));
        }
        let (group, listed) = (incident.group_selector(), incident.devices.len());
        incident.devices.retain(|device| scope.has(index, device));
        let may_be_whole = incident.devices.len() == listed && listed > 0;
        if scope.covers(&group) {
            return Some(Self::Whole(incident));
        } else if incident.ended.is_some() && !may_be_whole {
            return None;
        }
        let own = index.count(&scope.narrow(group.clone()));
        if may_be_whole && own.total() == index.count(&group).total() {
            return Some(Self::Whole(incident));
        }
        let offline = own.of(Status::Offline) as usize;
        let (count, outage) = (offline.max(incident.devices.len()), &mut incident.outage);
        (outage.of, outage.count, outage.offline) = (own.total() as usize, count, offline);
        incident.ack.iter_mut().for_each(|ack| ack.comment = None);
        let selector = scope.narrow(incident.selector);
        let incident = Incident { selector, timeline: Vec::new(), plot: Default::default(), ..incident };
        (incident.ended.is_none() && count > 0).then_some(Self::Part(incident))
    }

    pub fn into_incident(self) -> Incident {
        let (Self::Whole(incident) | Self::Part(incident)) = self;
        incident
    }
}
