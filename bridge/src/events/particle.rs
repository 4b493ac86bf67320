//! Korean particles, whose form depends on the sound before them.

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Vowel,
    Rieul,
    Consonant,
}

/// After a consonant, and after a vowel.
const PAIRS: [(&str, &str); 5] =
    [("을", "를"), ("은", "는"), ("이", "가"), ("으로", "로"), ("과", "와")];

/// The form of `particle`, given in either form, that follows `word`.
pub(super) fn after(word: &str, particle: &str) -> Option<&'static str> {
    let (closed, open) =
        PAIRS.into_iter().find(|(closed, open)| [*closed, *open].contains(&particle))?;
    Some(match ending(word) {
        Ending::Vowel => open,
        Ending::Rieul if closed == "으로" => open,
        _ => closed,
    })
}

fn ending(word: &str) -> Ending {
    let word = word.trim_end_matches(|it: char| !it.is_alphanumeric());
    match word.chars().next_back() {
        Some(syllable @ '가'..='힣') => match (u32::from(syllable) - u32::from('가')) % 28 {
            0 => Ending::Vowel,
            8 => Ending::Rieul,
            _ => Ending::Consonant,
        },
        // 일, 칠, 팔; and 영, 십, 백, 삼, 육.
        Some('1' | '7' | '8') => Ending::Rieul,
        Some('0' | '3' | '6') => Ending::Consonant,
        Some(letter) if letter.is_ascii_alphabetic() => latin_ending(word),
        _ => Ending::Vowel,
    }
}

/// A capital or a lone letter is read by its name, and anything else as an English word.
fn latin_ending(word: &str) -> Ending {
    let tail = &word[word.trim_end_matches(|it: char| it.is_ascii_alphabetic()).len()..];
    let is_spelled = tail.len() == 1 || tail.ends_with(|it: char| it.is_ascii_uppercase());
    let (rieul, consonant): (&[&str], &[&str]) = match is_spelled {
        true => (&["l", "r"], &["m", "n"]),
        false => (&["l", "le"], &["m", "n", "ng", "me", "ne", "ck", "ok", "op", "up", "et", "ub"]),
    };
    let tail = tail.to_ascii_lowercase();
    let ends_in = |endings: &[&str]| endings.iter().any(|it| tail.ends_with(it));
    match (ends_in(rieul), ends_in(consonant)) {
        (true, _) => Ending::Rieul,
        (_, true) => Ending::Consonant,
        _ => Ending::Vowel,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn particles_follow_the_last_sound() {
        let cases = [
            ("안방", "을은이으로"),
            ("거실", "을은이로"),
            ("서재", "를는가로"),
            ("방1", "을은이로"),
            ("방2", "를는가로"),
            ("방 10", "을은이으로"),
            ("아이방(2층)", "을은이으로"),
            ("방B", "를는가로"),
            ("방L", "을은이로"),
            ("Kitchen", "을은이으로"),
            ("Hall", "을은이로"),
            ("Study", "를는가로"),
        ];
        for (word, expected) in cases {
            let forms = ["를", "은", "가", "으로"].map(|it| super::after(word, it).unwrap());
            assert_eq!(forms.concat(), expected, "{word}");
        }
    }
}
