//! Berth's own guest: its rules, and no others.

berth_sdk::guest!(berth_rules::All);
