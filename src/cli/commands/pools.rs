//! `quorate pools`.

use std::num::NonZeroUsize;

use anyhow::Result;
use quorate_api::wire;

use crate::cli::connect::ApiClient;
use crate::cli::output::Table;

/// List the pools, and how many attempts each has now
#[derive(clap::Args)]
#[command(
    after_help = "A [[pool]] table in a job file creates a pool, or changes its size.

Examples:
  quorate pools
  quorate delete --pool orders-db"
)]
pub(crate) struct Pools {
    /// List at most this many
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl Pools {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let mut pages = api.pages(api.get(&["pools"]), self.limit);
        if api.json {
            return pages.print_json().await;
        }
        let mut table = Table::new(["NAME", "SIZE", "USED"]);
        for pool in pages.all::<wire::Pool>().await? {
            table.row([pool.name, pool.size.to_string(), pool.used.to_string()]);
        }
        table.finish("There are no pools. A [[pool]] table in a job file makes one.")
    }
}
