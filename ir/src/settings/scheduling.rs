//! The choices of instruction order, block layout, scoreboards and stalls.

super::row::rows! {
    scheduling: Scheduling {}
}
