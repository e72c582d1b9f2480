//! The names of a detector's classes.

use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;
const MAX_CLASSES: usize = 10_000;

/// COCO's classes up to its last animal. No later one is a subject.
const COCO: [&str; 24] = [
    "person",
    "bicycle",
    "car",
    "motorcycle",
    "airplane",
    "bus",
    "train",
    "truck",
    "boat",
    "traffic light",
    "fire hydrant",
    "stop sign",
    "parking meter",
    "bench",
    "bird",
    "cat",
    "dog",
    "horse",
    "sheep",
    "cow",
    "elephant",
    "bear",
    "zebra",
    "giraffe",
];

/// For a model with this many classes, if that is how many COCO has: 80, or 91 with its unused numbers.
pub fn coco(classes: usize) -> Option<Vec<String>> {
    let mut names = COCO.to_vec();
    if classes == 91 {
        names.insert(0, "");
        names.insert(12, "");
    }
    names.resize(classes, "");
    [80, 91].contains(&classes).then(|| names.into_iter().map(String::from).collect())
}

/// From Ultralytics' metadata: `{0: 'person', 1: 'car'}`.
pub fn from_metadata(names: &str) -> Option<Vec<String>> {
    parse(&names.trim_matches(['{', '}']).replace(", ", "\n")).ok()
}

pub fn read(path: &Path) -> Result<Vec<String>, String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text));
    let names = match read {
        Ok(bytes) if bytes as u64 > MAX_BYTES => Err("it is over the limit of 1 MiB".into()),
        Ok(_) => parse(&text),
        Err(cause) => Err(cause.to_string()),
    };
    names.map_err(|cause| format!("its labels, {}: {cause}", path.display()))
}

/// A name on each line, with or without its number before it.
fn parse(text: &str) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    let is_gap = |letter: char| letter.is_whitespace() || ":,;'\"\u{feff}".contains(letter);
    for line in text.split(['\r', '\n']).map(|line| line.trim_matches(is_gap)).filter(|line| !line.is_empty()) {
        let numbered = line.split_once(is_gap).and_then(|(number, name)| Some((number.parse().ok()?, name)));
        let (number, name) = numbered.unwrap_or((names.len(), line));
        if number >= MAX_CLASSES {
            return Err(format!("it has more than {MAX_CLASSES} classes"));
        }
        names.resize(names.len().max(number + 1), String::new());
        names[number] = name.trim_matches(is_gap).to_lowercase();
    }
    if names.is_empty() { Err("it names no class".into()) } else { Ok(names) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        for text in [
            "person\nwild boar",
            "\u{feff}Person\r\n\r\nWild Boar \r\n",
            "1  wild boar\n0\tperson",
            "0,\"person\"\n1: wild boar",
        ] {
            assert_eq!(parse(text).unwrap(), ["person", "wild boar"], "{text:?}");
        }
        assert_eq!(from_metadata("{0: 'person', 1: 'wild boar'}").unwrap(), ["person", "wild boar"]);
        assert!(parse("99999999999 cat").is_err() && parse("\n").is_err());
    }

    #[test]
    fn coco_has_two_numberings() {
        assert_eq!((&*coco(80).unwrap()[16], &*coco(91).unwrap()[18], coco(3)), ("dog", "dog", None));
    }
}
