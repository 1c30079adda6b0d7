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

/// Whether `typed` is `name` in another case, or with a letter wrong, or two in a longer name.
pub(crate) fn is_near_miss(name: &str, typed: &str) -> bool {
    let allowed = (name.len().max(typed.len()).saturating_sub(3)).min(2);
    name.len().abs_diff(typed.len()) <= allowed
        && strsim::osa_distance(&name.to_lowercase(), &typed.to_lowercase()) <= allowed
}

/// The name that `typed` most likely stands for.
pub(crate) fn nearest<'a>(names: impl Iterator<Item = &'a str>, typed: &str) -> Option<&'a str> {
    names.filter(|name| is_near_miss(name, typed)).min_by_key(|name| strsim::osa_distance(name, typed))
}
