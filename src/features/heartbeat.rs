//! Calls a URL while the daemon hears the fleet. A service such as Healthchecks then notices when the calls stop, which
//! a dead daemon cannot tell anyone itself.

use crate::features::context::FeatureContext;
use crate::runtime::ShutdownStage;
use crate::runtime::logging::LogThrottle;

pub fn start(context: &mut FeatureContext) {
    let settings = &context.settings.heartbeat;
    let Some(url) = settings.url.as_ref().and_then(|url| url.expose().parse().ok()) else { return };
    let (interval, transport, mut status) =
        (settings.interval.duration(), context.transport.clone(), context.monitor.watch());
    context.supervisor.spawn(ShutdownStage::Intake, "heartbeat calls", |task| async move {
        let mut warning = LogThrottle::default();
        while task.wait(async { status.wait_for(|status| status.held.is_none()).await.map(drop) }).await.is_some() {
            if let Some(Err(error)) = task.wait(transport.ping(&url)).await
                && let Some(failures) = warning.should_log()
            {
                tracing::warn!(failures, "cannot call heartbeat.url: {error}");
            }
            task.sleep(interval).await;
        }
        Ok(())
    });
}
