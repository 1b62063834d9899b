//! The e-mail channel: sends each message as text and HTML through the SMTP server in the settings.

use std::sync::Arc;

use anyhow::Context;
use futures::future::BoxFuture;
use itertools::Itertools;
use lettre::message::header::{HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};

use super::{ChannelKind, Content, Pace, SendError, SendResult, Transport};
use crate::engine::ingest::TopicRouter;
use crate::model::DurationMs;
use crate::notify::TemplateValues;
use crate::notify::wording::{Text, escape_html};
use crate::runtime::settings::{Settings, SmtpSecurity};

/// This limit is ours and not a server's. It keeps a burst of alarms from flooding a mailbox.
const PACE: Pace = Pace::new(5, 10_000);
const MAX_REFERENCES: usize = 50;

/// The SMTP server, and the sender's address.
pub struct Mailer {
    smtp: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    timeout: DurationMs,
}

pub(super) struct EmailChannel<'a> {
    pub address: &'a str,
}

impl Mailer {
    /// `None` unless `smtp.url` is set.
    pub fn new(Settings { smtp: settings, delivery, .. }: &Settings) -> anyhow::Result<Option<Arc<Self>>> {
        let (Some(url), Some(from)) = (&settings.url, &settings.from) else { return Ok(None) };
        let from = from.parse().ok().context("smtp.from: write an address, such as presenced@example.com")?;
        let host = url.expose().host_str().unwrap_or_default().trim_matches(['[', ']']);
        let parameters = || {
            let mut parameters = TlsParameters::builder(host.into());
            if let Some(file) = &settings.ca_file {
                let pem =
                    std::fs::read(file).with_context(|| format!("smtp.ca_file: cannot read {}", file.display()))?;
                let certificate = Certificate::from_pem(&pem).context("smtp.ca_file")?;
                parameters = parameters.certificate_store(CertificateStore::None).add_root_certificate(certificate);
            }
            parameters.build().context("smtp.url: cannot set up TLS")
        };
        let (tls, usual_port) = match settings.security() {
            SmtpSecurity::None => (Tls::None, 25),
            SmtpSecurity::StartTls => (Tls::Required(parameters()?), 587),
            SmtpSecurity::Tls => (Tls::Wrapper(parameters()?), 465),
        };
        let mut smtp = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(host).tls(tls);
        if let Some((username, password)) = settings.login() {
            smtp = smtp.credentials(Credentials::new(username, password.expose().into()));
        }
        let smtp = smtp.port(url.expose().port().unwrap_or(usual_port)).build();
        Ok(Some(Arc::new(Self { smtp, from, timeout: delivery.timeout })))
    }

    fn compose(&self, to: &str, content: &Content) -> anyhow::Result<Message> {
        let (text, message_id) = (content.text(), |id: &str| format!("<{id}@{}>", self.from.email.domain()));
        let mut message = Message::builder().from(self.from.clone()).to(to.parse()?).subject(&text.subject);
        let threads = content.notices.iter().flat_map(|notice| &notice.threads).unique();
        let threads = Vec::from_iter(threads.take(MAX_REFERENCES).map(|id| message_id(id)));
        if let Some(first) = threads.first() {
            message = message.in_reply_to(first.clone()).references(threads.join(" "));
        }
        // This keeps vacation replies from being sent back.
        let automatic = HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into());
        let parts = MultiPart::alternative_plain_html(text.with_link() + "\n", html(&text));
        Ok(message.message_id(Some(message_id(content.id))).raw_header(automatic).multipart(parts)?)
    }

    async fn send(&self, message: Message) -> SendResult {
        let late = |_| SendError::Retry(format!("the SMTP server did not answer within {}", self.timeout));
        let sent = tokio::time::timeout(self.timeout.duration(), self.smtp.send(message)).await.map_err(late)?;
        sent.map(drop).map_err(|error| match (error.status(), error.is_permanent()) {
            (Some(code), true) if matches!(u16::from(code), 530 | 534 | 535) => {
                SendError::Refused(format!("the SMTP server wants TLS or another login ({code})"))
            }
            (Some(code), true) => SendError::Refused(format!("the SMTP server refused it ({code})")),
            (Some(code), false) => SendError::Retry(format!("the SMTP server put it off ({code})")),
            (None, _) => SendError::Retry(format!("cannot use the SMTP server: {error}")),
        })
    }
}

impl ChannelKind for EmailChannel<'_> {
    fn address(&self) -> String {
        format!("mailto:{}", self.address)
    }

    fn validate(&self, _: &TemplateValues, _: &TopicRouter) -> Result<(), String> {
        let advice = "email: write one address, such as ops@example.com; each further one is a channel of its own";
        self.address.parse::<Mailbox>().map(drop).map_err(|_| advice.into())
    }

    fn target(&self) -> String {
        self.address()
    }

    fn pace(&self) -> Option<Pace> {
        Some(PACE)
    }

    fn send<'a>(&'a self, content: Content<'a>, transport: &'a Transport) -> BoxFuture<'a, SendResult> {
        Box::pin(async move {
            let mailer = transport.mailer.as_ref().ok_or(SendError::Retry("the setting smtp.url is missing".into()))?;
            let unusable = |error| SendError::Permanent(format!("cannot make the e-mail: {error}"));
            mailer.send(mailer.compose(self.address, &content).map_err(unusable)?).await
        })
    }
}

fn html(text: &Text) -> String {
    let [heading, link, label] = [&text.heading, &text.link, &text.link_label].map(|it| escape_html(it));
    let lines = text.lines.iter().map(|line| escape_html(line)).join("<br>\n");
    format!(
        "<!doctype html>\n<html><body style=\"font-family: sans-serif; line-height: 1.5\">\n<h3>{heading}</h3>\n\
         <p>{lines}</p>\n<p><a href=\"{link}\">{label}</a></p>\n</body></html>\n"
    )
}
