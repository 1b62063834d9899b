//! API keys, users and their sessions. `http::access` decides what each of them may do.

mod command;
mod key_routes;
mod model;
mod password;
mod session_routes;
mod sessions;
mod user_routes;

use axum::http::StatusCode;
use futures::future::BoxFuture;

pub use command::{KeysCommand, UsersCommand};

use crate::features::context::FeatureContext;
use crate::http::{Api, Caller, Credential, Directory, Grant, Problem};
use crate::model::now;
use crate::rules::Rules;
use model::{ApiKey, User, fingerprint};
use sessions::Sessions;

/// Cheap to clone.
#[derive(Clone)]
struct Accounts {
    keys: Rules<ApiKey>,
    users: Rules<User>,
    sessions: Sessions,
}

#[derive(Clone)]
struct AccountsState {
    api: Api,
    accounts: Accounts,
}

pub fn start(context: &mut FeatureContext) {
    let FeatureContext { store, router, api, .. } = &*context;
    let accounts = Accounts {
        keys: Rules::new(store.clone(), router.clone()),
        users: Rules::new(store.clone(), router.clone()),
        sessions: Sessions::new(store.redis().clone()),
    };
    api.directory.get_or_init(|| Box::new(accounts.clone()));
    let routes = key_routes::routes().merge(user_routes::routes()).merge(session_routes::routes());
    context.add_routes(routes, AccountsState { api: api.clone(), accounts });
}

impl Directory for Accounts {
    fn look_up<'a>(&'a self, credential: &'a Credential) -> BoxFuture<'a, Result<Caller, Problem>> {
        Box::pin(async move {
            let (name, grant) = match credential {
                Credential::ApiKey(token) => self.key_holder(token).await?,
                Credential::Session(token) => self.session_holder(token).await?,
                Credential::Proxy(name) => self.named_user(name).await?,
                Credential::Loopback | Credential::Token => return Err(unauthorized("the token is not valid")),
            };
            Ok(Caller { name, grant, credential: credential.clone() })
        })
    }
}

impl Accounts {
    async fn key_holder(&self, token: &str) -> Result<(String, Grant), Problem> {
        let (keys, hash) = (self.keys.current().await?, fingerprint(token));
        match keys.iter().find(|(_, key)| key.hash == hash) {
            Some((_, key)) if key.expires_at.is_some_and(|at| at <= now()) => Err(unauthorized("the key has expired")),
            Some((name, key)) => Ok((name.to_string(), Grant { role: key.role, scope: key.scope.clone() })),
            None => Err(unauthorized("the token is not valid")),
        }
    }

    async fn session_holder(&self, token: &str) -> Result<(String, Grant), Problem> {
        let (session, users) = tokio::try_join!(self.sessions.find(token), self.users.current())?;
        let ended = || unauthorized("the session has ended; sign in again");
        let session = session.ok_or_else(ended)?;
        let user = users.get(&session.user).filter(|user| session.belongs_to(user)).ok_or_else(ended)?;
        Ok((session.user, user.grant()))
    }

    async fn named_user(&self, name: &str) -> Result<(String, Grant), Problem> {
        let grant = self.users.current().await?.get(name).map(User::grant);
        let unknown = || unauthorized(&format!("there is no user {name:.100?}; ask an admin to add you"));
        Ok((name.into(), grant.ok_or_else(unknown)?))
    }

    /// The audit trail knows keys and users by their names alone, so no two may share one.
    async fn check_name_is_free(&self, name: &str, is_key: bool) -> Result<(), Problem> {
        let (keys, users) = tokio::try_join!(self.keys.current(), self.users.current())?;
        let taken = |kind| Err(Problem::new(StatusCode::CONFLICT, format!("there is {kind} named {name:?} already")));
        if name.starts_with('(') {
            Err(Problem::invalid("name: it cannot start with a parenthesis, which marks the built-in actors"))
        } else if keys.get(name).is_some() {
            taken("a key")
        } else if is_key && users.get(name).is_some() {
            taken("a user")
        } else {
            Ok(())
        }
    }
}

fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}
