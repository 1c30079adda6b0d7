//! Core Events. Times are RFC 3339, and empty when absent.

use crate::{Metadata, ObjectReference};

fields! {
    pub struct Event {
        pub metadata: Metadata,
        pub involved_object: ObjectReference,
        pub reason: String,
        pub message: String,
        pub count: i32,
        pub first_timestamp: String,
        pub last_timestamp: String,
        pub event_time: String,
        pub series: Option<EventSeries>,
    }

    pub struct EventSeries {
        pub count: i32,
        pub last_observed_time: String,
    }
}
