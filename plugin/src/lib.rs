//! Every placement decision of Berth.
