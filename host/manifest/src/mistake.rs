//! Words for what an author got wrong.

use berth_model::excerpt;

use crate::shape::Shape;
use crate::tree::{Node, Type};

/// Says that a value is not of the type that is wanted.
pub(crate) fn mismatch(node: Node, shape: &Shape) -> String {
    let expected = match shape {
        Shape::Any => "a value",
        Shape::Text => "text in quotes",
        Shape::Boolean => "true or false",
        Shape::Int32 => "a whole number that fits in 32 bits",
        Shape::Int64 => "a whole number",
        Shape::Quantity => "a quantity such as 1.5, 100m or 500Gi",
        Shape::List(_) => "a list",
        Shape::Map(_) | Shape::Fields(_) => "a mapping",
    };
    format!("expected {expected}, found {}", describe(node))
}

pub(crate) fn describe(node: Node) -> String {
    match node.of() {
        Type::Null => "nothing".into(),
        Type::Mapping => "a mapping".into(),
        Type::List => "a list".into(),
        // It comes with text pasted from a web page, and looks like the space that YAML needs.
        Type::Text if node.text().contains('\u{a0}') => {
            format!("\"{}\", which has a no-break space", excerpt(node.text(), 40))
        }
        Type::Text | Type::Merge => format!("the text \"{}\"", excerpt(node.text(), 40)),
        Type::Literal | Type::Unquoted => excerpt(node.text(), 40),
    }
}

/// Whether `typed` is `name` in another case, or with up to two neighbouring letters wrong.
pub(crate) fn is_slip_of(name: &str, typed: &str) -> bool {
    let same = |(a, b): &(u8, u8)| a.eq_ignore_ascii_case(b);
    let start = name.bytes().zip(typed.bytes()).take_while(same).count();
    let end = name.bytes().rev().zip(typed.bytes().rev()).take_while(same).count();
    let matched = (start + end).min(name.len()).min(typed.len());
    matched >= 3 && name.len().max(typed.len()) - matched <= 2
}
