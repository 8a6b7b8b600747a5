//! Findings as data: symbolizing, grouping and rendering.
