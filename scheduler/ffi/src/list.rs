//! The lists of `berth.h`.

const ABSENT: u32 = u32::MAX;
const CUT_SHORT: &str = "a list from the scheduler is cut short";

pub(crate) fn encode<'a>(items: impl IntoIterator<Item = &'a str>) -> Result<Vec<u8>, &'static str> {
    let mut list = Vec::new();
    for item in items {
        let len = u32::try_from(item.len()).ok().filter(|&len| len != ABSENT).ok_or("a look-up is too long")?;
        list.extend(len.to_le_bytes());
        list.extend(item.as_bytes());
    }
    Ok(list)
}

pub(crate) fn decode(mut list: &[u8]) -> Result<Vec<Option<&[u8]>>, &'static str> {
    let mut items = Vec::new();
    while !list.is_empty() {
        let (len, rest) = list.split_first_chunk().ok_or(CUT_SHORT)?;
        let (item, rest) = match u32::from_le_bytes(*len) {
            ABSENT => (None, rest),
            len => rest.split_at_checked(len as usize).map(|(item, rest)| (Some(item), rest)).ok_or(CUT_SHORT)?,
        };
        items.push(item);
        list = rest;
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_an_empty_item_from_an_absent_one() {
        let list = [encode(["ab", ""]).unwrap(), ABSENT.to_le_bytes().to_vec()].concat();
        assert_eq!(decode(&list).unwrap(), [Some(&b"ab"[..]), Some(b""), None]);
    }

    #[test]
    fn refuses_a_list_cut_anywhere_in_an_item() {
        let list = encode(["abc"]).unwrap();
        for end in 1..list.len() {
            assert_eq!(decode(&list[..end]), Err(CUT_SHORT));
        }
    }
}
