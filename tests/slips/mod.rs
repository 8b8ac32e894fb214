//! A model's ordinary slips, none of which may end as damaged or half-done work.

mod replies;
mod rewrites;
mod steering;
mod syntax;
mod writes;
