//! Node selector terms as algebra.

use berth_model::{NodeSelectorTerm, Operator, Requirement};
use serde_json::{Value, json};

pub(crate) type Term = NodeSelectorTerm;

pub(crate) const NAME_FIELD: &str = "metadata.name";

pub(crate) fn requirement(
    key: &str,
    operator: Operator,
    values: impl IntoIterator<Item = impl Into<String>>,
) -> Requirement {
    Requirement { key: key.into(), operator: Some(operator), values: values.into_iter().map(Into::into).collect() }
}

pub(crate) fn of_labels(requirements: impl IntoIterator<Item = Requirement>) -> Term {
    Term { match_expressions: requirements.into_iter().collect(), ..Term::default() }
}

pub(crate) fn all_but(names: &[String]) -> Term {
    Term {
        match_fields: names.iter().map(|name| requirement(NAME_FIELD, Operator::NotIn, [name])).collect(),
        ..Term::default()
    }
}

pub(crate) fn both(a: &Term, b: &Term) -> Term {
    let join = |a: &[Requirement], b: &[Requirement]| {
        a.iter().chain(b.iter().filter(|new| !a.contains(new))).cloned().collect()
    };
    Term {
        match_expressions: join(&a.match_expressions, &b.match_expressions),
        match_fields: join(&a.match_fields, &b.match_fields),
    }
}

/// Whether any node at all could match.
pub(crate) fn is_satisfiable(term: &Term) -> bool {
    [&term.match_expressions, &term.match_fields].iter().all(|all| {
        all.iter().all(|one| {
            let allows = |value| all.iter().filter(|other| other.key == one.key).all(|other| other.accepts(value));
            match one.operator() {
                Operator::In => one.values.iter().any(|value| allows(Some(value))),
                Operator::DoesNotExist => allows(None),
                _ => true,
            }
        })
    })
}

/// Whether it is about particular nodes, so that no autoscaler could add one that matches.
pub(crate) fn names_nodes(term: &Term) -> bool {
    term.match_fields.iter().any(|field| field.operator() == Operator::In)
        || term.match_expressions.iter().any(Requirement::lists_nodes)
}

/// Joins the ORed terms that differ only in one key's values.
pub(crate) fn merged(terms: impl IntoIterator<Item = Term>) -> Vec<Term> {
    let mut kept: Vec<Term> = Vec::new();
    for mut term in terms {
        while let Some((position, joined)) =
            kept.iter().enumerate().find_map(|(i, other)| Some((i, either(other, &term)?)))
        {
            kept.remove(position);
            term = joined;
        }
        kept.push(term);
    }
    kept
}

fn either(a: &Term, b: &Term) -> Option<Term> {
    let only_in = |a: &Term, b: &Term| -> Vec<Requirement> {
        a.match_expressions.iter().filter(|one| !b.match_expressions.contains(one)).cloned().collect()
    };
    match (&only_in(a, b)[..], &only_in(b, a)[..]) {
        _ if a.match_fields != b.match_fields => None,
        ([], _) => Some(a.clone()),
        (_, []) => Some(b.clone()),
        ([one], [other]) if one.key == other.key && [one, other].iter().all(|each| each.operator() == Operator::In) => {
            let values = one.values.iter().chain(other.values.iter().filter(|value| !one.values.contains(value)));
            let joined = requirement(&one.key, Operator::In, values);
            let expressions = a.match_expressions.iter().map(|each| if each == one { &joined } else { each });
            Some(Term { match_expressions: expressions.cloned().collect(), ..a.clone() })
        }
        _ => None,
    }
}

/// As the API server stores it, which leaves out empty lists.
pub(crate) fn to_json(term: &Term) -> Value {
    let mut value = json!({});
    for (field, all) in [("matchExpressions", &term.match_expressions), ("matchFields", &term.match_fields)] {
        let one = |one: &Requirement| match &*one.values {
            [] => json!({"key": one.key, "operator": one.operator()}),
            values => json!({"key": one.key, "operator": one.operator(), "values": values}),
        };
        if !all.is_empty() {
            value[field] = all.iter().map(one).collect();
        }
    }
    value
}

pub(crate) fn describe(terms: &[Term]) -> String {
    let one = |term: &Term| {
        let parts: Vec<_> = term.match_expressions.iter().chain(&term.match_fields).map(ToString::to_string).collect();
        parts.join(", ")
    };
    let shown: Vec<_> = terms.iter().take(3).map(one).collect();
    let rest =
        if terms.len() > shown.len() { format!(" or {} more", terms.len() - shown.len()) } else { String::new() };
    berth_model::excerpt(&(shown.join(" or ") + &rest), 300)
}
