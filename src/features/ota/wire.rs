//! Upgrades and versions as the API shows them and the command line reads them.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::upgrade::{Failure, UpgradeState};
use crate::model::{Key, Millis};

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StateQuery {
    pub state: Option<UpgradeState>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UpgradeView {
    pub campaign: Key,
    pub state: UpgradeState,
    pub attempts: u32,
    #[schema(value_type = i64)]
    pub at: Millis,
    pub step: Option<i32>,
    pub failure: Option<Failure>,
    pub desc: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceUpgrade {
    pub device_key: Key,
    /// The version that the device runs now.
    pub version: String,
    #[serde(flatten)]
    pub upgrade: UpgradeView,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ModuleVersion {
    pub module: String,
    pub version: String,
    /// The module's latest upgrade.
    pub upgrade: Option<UpgradeView>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Spread)]
pub struct VersionDistribution {
    /// How many devices the product has.
    pub devices: u64,
    pub modules: Vec<ModuleDistribution>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = ModuleSpread)]
pub struct ModuleDistribution {
    pub module: String,
    /// How many devices have not reported a version of this module.
    pub unknown: u64,
    /// The 100 most common versions.
    pub versions: Vec<VersionCount>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct VersionCount {
    pub version: String,
    pub devices: u64,
}
