//! `presenced keys` and `presenced users`.

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::model::{NewApiKey, User};
use crate::http::Role;
use crate::model::{DurationMs, Key, Millis, Selector};
use crate::terminal::input::ListLimit;
use crate::terminal::{ClientContext, humanize, output, selector};

/// Create, list and revoke API keys
#[derive(clap::Subcommand)]
pub enum KeysCommand {
    /// Create a key, and print its token. --product, --gateway, --tag and --attr give it a scope
    Create {
        name: Key,
        #[arg(long)]
        role: Role,
        /// How long it works
        #[arg(long, value_name = "TIME")]
        expires_in: Option<DurationMs>,
        #[command(flatten)]
        scope: ScopeArgs,
    },
    /// List keys
    List {
        #[command(flatten)]
        extent: ListLimit,
    },
    /// Revoke a key, on every daemon at once
    Revoke { name: Key },
}

/// Add, list and delete the people who sign in to the console
#[derive(clap::Subcommand)]
pub enum UsersCommand {
    /// Add a user, or replace one's role, scope and password. --product, --gateway, --tag and --attr give a scope
    ///
    /// It asks for the password, or reads it from standard input.
    Set {
        name: Key,
        #[arg(long)]
        role: Role,
        /// Keep the stored password, or have none, as for a user whom a proxy names
        #[arg(long)]
        no_password: bool,
        #[command(flatten)]
        scope: ScopeArgs,
    },
    /// Give a user a new password, and keep their role and scope
    Password { name: Key },
    /// List users
    List {
        #[command(flatten)]
        extent: ListLimit,
    },
    /// Delete a user, which ends their sessions
    Delete { name: Key },
}

/// The parts of a selector that a scope may have.
#[derive(clap::Args)]
pub struct ScopeArgs {
    /// Limit access to the devices of this product
    #[arg(long, value_name = "KEY")]
    product: Option<Key>,
    /// Limit access to the devices behind this gateway
    #[arg(long, value_name = "KEY")]
    gateway: Option<Key>,
    /// Limit access to the devices with this tag; given again, with both
    #[arg(long)]
    tag: Vec<String>,
    /// Limit access to the devices with this attribute; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = selector::parse_attribute)]
    attr: Vec<(String, String)>,
}

impl ScopeArgs {
    /// `None` stands for the whole fleet.
    fn into_selector(self) -> anyhow::Result<Option<Selector>> {
        let scope = Selector {
            product_key: self.product,
            gateway: self.gateway,
            tags: self.tag.into_iter().map(Into::into).collect(),
            attributes: selector::attributes(&self.attr)?,
            ..Selector::default()
        };
        Ok(Some(scope).filter(|scope| !scope.is_empty()))
    }
}

/// What the lists of keys and of users show.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    role: Role,
    scope: Option<Selector>,
    expires_at: Option<Millis>,
}

impl KeysCommand {
    pub async fn run(self, context: ClientContext) -> anyhow::Result<ExitCode> {
        let ClientContext { client, json } = &context;
        match self {
            Self::Create { name, role, expires_in, scope } => {
                let new = NewApiKey { name, role, scope: scope.into_selector()?, expires_at: None, expires_in };
                output::json_or_text(*json, &client.post(&["api-keys"], &new).json().await?, |created: Value| {
                    output::notice("Keep this token now. It cannot be shown again.");
                    output::line(created["token"].as_str().unwrap_or_default())
                })
            }
            Self::List { extent } => {
                let row = |Listed { name, role, scope, expires_at }| {
                    [name, role.name().into(), describe(scope), expires_at.map_or("never".into(), humanize::time)]
                };
                let page = client.list(&["api-keys"], &(), extent.limit()).await?;
                output::list(*json, "keys", page, ["NAME", "ROLE", "SCOPE", "EXPIRES"], row)
            }
            Self::Revoke { name } => delete(&context, "api-keys", &name, "Revoked the key").await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

impl UsersCommand {
    pub async fn run(self, context: ClientContext) -> anyhow::Result<ExitCode> {
        let ClientContext { client, json } = &context;
        match self {
            Self::Set { name, role, no_password, scope } => {
                let user = User {
                    role,
                    scope: scope.into_selector()?,
                    password: (!no_password).then(read_password).transpose()?,
                };
                output::json_or_text(*json, &client.put(&["users", &name], &user).json().await?, |_: Value| {
                    output::line(format!("{name} has the role {}, for {}.", role.name(), describe(user.scope)))
                })
            }
            Self::Password { name } => {
                let stored = client.get(&["users", &name]).tagged::<Value>().await?;
                let (mut user, etag) = stored.with_context(|| format!("there is no user {name}"))?;
                user["password"] = read_password()?.into();
                let written = client.put(&["users", &name], &user).header("if-match", etag.as_deref()).json().await?;
                output::json_or_text(*json, &written, |_: Value| output::line(format!("{name} has a new password.")))
            }
            Self::List { extent } => {
                let row = |Listed { name, role, scope, .. }| [name, role.name().into(), describe(scope)];
                let page = client.list(&["users"], &(), extent.limit()).await?;
                output::list(*json, "users", page, ["NAME", "ROLE", "SCOPE"], row)
            }
            Self::Delete { name } => delete(&context, "users", &name, "Deleted the user").await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

async fn delete(context: &ClientContext, collection: &str, name: &Key, done: &str) -> anyhow::Result<()> {
    context.client.delete(&[collection, name]).send().await?;
    output::json_or_text(context.json, &json!({"deleted": name}), |_: Value| output::line(format!("{done} {name}.")))
}

fn describe(scope: Option<Selector>) -> String {
    scope.map_or("the whole fleet".into(), |scope| scope.to_string())
}

fn read_password() -> anyhow::Result<String> {
    if !std::io::stdin().is_terminal() {
        return Ok(std::io::stdin().lines().next().transpose()?.unwrap_or_default());
    }
    let password = rpassword::prompt_password("Password: ")?;
    ensure!(password == rpassword::prompt_password("Once more: ")?, "the two passwords differ");
    Ok(password)
}
