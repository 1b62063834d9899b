//! `presenced contacts`.

use std::process::ExitCode;

use itertools::Itertools;
use serde_json::{Value, json};

use super::test::send_test;
use crate::features::alarms::contact::Contact;
use crate::model::Key;
use crate::notify::Channel;
use crate::terminal::input::ListLimit;
use crate::terminal::{ClientContext, output};

/// List, test and delete contacts. `apply` creates and changes them
#[derive(clap::Subcommand)]
pub enum ContactsCommand {
    /// List contacts
    List {
        #[command(flatten)]
        extent: ListLimit,
    },
    /// Send a test on each channel of a contact
    ///
    /// Exits with 3 unless the contact has channels and all of them took it.
    Test { name: Key },
    /// Delete a contact that no alarm rule names
    Delete { name: Key },
}

impl ContactsCommand {
    pub async fn run(self, context: ClientContext) -> anyhow::Result<ExitCode> {
        let ClientContext { client, json } = &context;
        match self {
            Self::Test { name } => return send_test(&context, "contacts", &name).await,
            Self::List { extent } => {
                let page = client.list(&["contacts"], &(), extent.limit()).await?;
                output::list(
                    *json,
                    "contacts",
                    page,
                    ["NAME", "CHANNELS", "SCHEDULE"],
                    |mut item: serde_json::Map<String, Value>| {
                        let name =
                            item.remove("name").and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default();
                        let contact = serde_json::from_str::<Contact>(&Value::Object(item).to_string()).ok();
                        let channels =
                            contact.iter().flat_map(|contact| &contact.notify).map(Channel::kind_name).join(", ");
                        [
                            name,
                            channels,
                            contact.and_then(|contact| contact.schedule).map(|it| it.to_string()).unwrap_or_default(),
                        ]
                    },
                )
            }
            Self::Delete { name } => {
                client.delete(&["contacts", &name]).send().await?;
                output::json_or_text(*json, &json!({"deleted": name}), |_: Value| {
                    output::line(format!("Deleted the contact {name}."))
                })
            }
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
