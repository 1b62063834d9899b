//! The connections that channels send through, and the settings that all their messages share.

use std::sync::Arc;

use super::email::Mailer;
use super::http::HttpClient;
use crate::engine::ingest::TopicRouter;
use crate::mqtt::Publisher;
use crate::notify::Wording;
use crate::runtime::settings::Settings;

/// Cheap to clone.
#[derive(Clone)]
pub struct Transport {
    pub(super) http: HttpClient,
    pub(super) publisher: Publisher,
    pub(super) router: Arc<TopicRouter>,
    /// `None` unless `smtp.url` is set.
    pub(super) mailer: Option<Arc<Mailer>>,
    pub(super) wording: Arc<Wording>,
}

impl Transport {
    pub fn new(
        settings: &Settings,
        publisher: Publisher,
        router: Arc<TopicRouter>,
        mailer: Option<Arc<Mailer>>,
    ) -> Self {
        let (http, wording) = (HttpClient::new(settings.delivery.timeout), Arc::new(Wording::new(settings)));
        Self { http, publisher, router, mailer, wording }
    }

    pub fn can_send_email(&self) -> bool {
        self.mailer.is_some()
    }

    /// Makes one GET request, and succeeds if the status is 2xx.
    pub async fn ping(&self, url: &url::Url) -> super::SendResult {
        self.http.send(|client| client.get(url.clone())).await?.check_status("")
    }
}
