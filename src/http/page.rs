//! Pagination: the `page` and `pageSize` parameters, and the body that carries one page of a list.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Problem;

pub const MAX_PAGE_SIZE: usize = 10_000;

/// Checks the parameter `limit`, which some lists have in place of pages.
pub fn checked_limit(limit: usize, most: usize) -> Result<usize, Problem> {
    if (1..=most).contains(&limit) { Ok(limit) } else { Err(Problem::invalid(format!("limit: use 1 to {most}"))) }
}

#[derive(Debug, Clone, Copy, Deserialize, IntoParams)]
#[serde(try_from = "PagingQuery")]
#[into_params(parameter_in = Query, rename_all = "camelCase")]
pub struct Paging {
    /// The page's number, counted from 1.
    #[param(required = false, default = 1, minimum = 1)]
    page: usize,
    #[param(required = false, default = 100, minimum = 1, maximum = 10000)]
    page_size: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PagingQuery {
    page: Option<usize>,
    page_size: Option<usize>,
}

impl TryFrom<PagingQuery> for Paging {
    type Error = String;

    fn try_from(query: PagingQuery) -> Result<Self, String> {
        match (query.page.unwrap_or(1), query.page_size.unwrap_or(100)) {
            (0, _) => Err("page: pages are numbered from 1".into()),
            (page, page_size @ 1..=MAX_PAGE_SIZE) => Ok(Self { page, page_size }),
            _ => Err(format!("pageSize: use 1 to {MAX_PAGE_SIZE}")),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub items: Vec<T>,
    pub total: usize,
    pub page: usize,
    pub page_size: usize,
}

impl<T> Page<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Page<U> {
        let Self { items, total, page, page_size } = self;
        Page { items: items.into_iter().map(change).collect(), total, page, page_size }
    }
}

impl Paging {
    pub fn skip(self) -> usize {
        (self.page - 1).saturating_mul(self.page_size)
    }

    pub fn size(self) -> usize {
        self.page_size
    }

    /// Wraps `items`, which are already the requested page of a list with `total` items.
    pub fn to_page<T>(self, items: Vec<T>, total: usize) -> Page<T> {
        Page { items, total, page: self.page, page_size: self.page_size }
    }

    /// Cuts the requested page out of a complete list.
    pub fn paginate<T>(self, all: Vec<T>) -> Page<T> {
        let total = all.len();
        self.to_page(all.into_iter().skip(self.skip()).take(self.size()).collect(), total)
    }
}
