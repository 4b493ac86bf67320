//! The runner's rules, as pure functions: each reads the facts and answers, and changes nothing.
//! `docs/architecture.md` lists which rule is in which file.

pub mod authority;
pub mod evidence;
pub mod head_start;
pub mod hold;
pub mod start;
pub mod stop;

#[cfg(test)]
mod fixture;
