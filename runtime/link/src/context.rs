//! What all parts of the link phase share.

use crate::adapter::Cubecl;
use crate::linking::routes::Routes;
use crate::linking::sources::Sources;
use crate::observers::Observers;
use crate::report::Tally;
use crate::strict::Strict;
use std::sync::Arc;

pub struct Context {
    pub cubecl: Arc<dyn Cubecl>,
    /// The tables of CubeCL's store, each with its back end.
    pub routes: Arc<Routes>,
    pub sources: Sources,
    pub tally: Arc<Tally>,
    /// `None` outside strict mode.
    pub strict: Option<Strict>,
    pub observers: Observers,
}
