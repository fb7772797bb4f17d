//! The bundle format, through the crate's public interface.

mod damage;
mod fixtures;
mod forged;
mod matching;
mod profiles;
mod round_trip;
mod samples;
