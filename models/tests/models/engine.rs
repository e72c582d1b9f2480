use std::ops::ControlFlow;
use std::sync::LazyLock;

use image::RgbImage;
use serde::Deserialize;
use serde_json::json;
use watchpost_kernels::Cpu;
use watchpost_kernels::pixels::{Colour, Format, Levels, Picture, Plane, Size};
use watchpost_models::{
    Completion, Detail, Detector, Error, Finish, Image, Library, Message, Model, Part, Penalties, Question, Role,
    Sampling, catalog,
};

static MODEL: LazyLock<Model> = LazyLock::new(load);

fn load() -> Model {
    let pack = Library::from_env().unwrap().open(catalog::find(catalog::DEFAULT).unwrap());
    Model::load(&pack.expect("scripts/test pulls the model"), Cpu::from_env().unwrap()).unwrap()
}

fn sample(name: &str) -> RgbImage {
    let path = format!("{}/../target/samples/{name}", env!("CARGO_MANIFEST_DIR"));
    image::open(path).expect("scripts/test fetches the samples").into_rgb8()
}

pub fn picture(image: &RgbImage) -> Picture<'_> {
    let size = Size { width: image.width() as usize, height: image.height() as usize };
    Picture::new(Format::Rgb, Colour::JPEG, size, &[Plane { bytes: image, stride: 3 * size.width }]).unwrap()
}

fn answer(messages: &[Message], sampling: Sampling) -> Result<Completion, Error> {
    MODEL.generate(messages, &sampling, |_| ControlFlow::Continue(()))
}

fn tokens(count: usize) -> Sampling {
    Sampling { max_tokens: Some(count), top_logprobs: Some(20), ..Sampling::default() }
}

fn logprob(answer: &Completion, position: usize, text: &str) -> f32 {
    let likeliest = &answer.tokens[position].likeliest;
    likeliest.iter().find(|token| token.text == text).unwrap_or_else(|| panic!("no {text:?} in {likeliest:?}")).logprob
}

/// Messages by role. A part that ends in .jpg is a sample picture.
#[derive(Deserialize)]
pub struct Conversation {
    detail: Detail,
    messages: Vec<(String, Vec<String>)>,
}

impl Conversation {
    pub fn answer(&self, model: &Model, sampling: &Sampling) -> Completion {
        let names = self.messages.iter().flat_map(|(_, parts)| parts).filter(|part| part.ends_with(".jpg"));
        let pictures: Vec<RgbImage> = names.map(|name| sample(name)).collect();
        let mut pictures = pictures.iter().map(|image| Image::whole(picture(image), self.detail));
        let mut messages = Vec::new();
        for (role, parts) in &self.messages {
            let role = [("system", Role::System), ("user", Role::User), ("assistant", Role::Assistant)]
                .into_iter()
                .find(|known| known.0 == role);
            let parts = parts.iter().map(|part| {
                if part.ends_with(".jpg") { Part::Image(pictures.next().unwrap()) } else { Part::Text(part) }
            });
            messages.push(Message { role: role.unwrap().1, parts: parts.collect() });
        }
        model.generate(&messages, sampling, |_| ControlFlow::Continue(())).unwrap()
    }
}

#[derive(Deserialize)]
struct Reference {
    #[serde(flatten)]
    conversation: Conversation,
    tokens: usize,
    likeliest: Vec<(String, f32)>,
}

#[test]
fn answers_follow_the_float_model() {
    let mut drifts = Vec::new();
    for line in include_str!("../reference.jsonl").lines() {
        let case: Reference = serde_json::from_str(line).unwrap();
        let found = case.conversation.answer(&MODEL, &tokens(1));
        assert_eq!(found.cost.input_tokens, case.tokens, "{line}");
        drifts.extend(case.likeliest.iter().map(|(text, expected)| (logprob(&found, 0, text) - expected).abs()));
    }
    let mean = drifts.iter().sum::<f32>() / drifts.len() as f32;
    // One unlikely token in the two-image case is so touchy that rounding as Q8_0 moves it by up to 0.6.
    assert!(mean < 0.15 && drifts.iter().all(|&drift| drift < 1.2), "{drifts:?}");
}

#[test]
fn questions_in_one_pass_do_not_see_each_other() {
    let image = sample("messi5.jpg");
    let images = [Image::whole(picture(&image), Detail::Low)];
    let (person, cat) = ("Is there a person in this image? Answer yes or no.", "Is there a cat? Answer yes or no.");
    let alone = answer(&[Message::about(&images, person)], tokens(1)).unwrap();
    // Enough of them to span two of the decoder's passes.
    let mut questions = vec![cat; 40];
    questions.insert(0, person);
    questions.push(person);
    let together = MODEL.weigh(&images, &questions.into_iter().map(Question::yes_no).collect::<Vec<_>>()).unwrap();
    let margins: Vec<f32> = together.logprobs.iter().map(|pair| pair[0] - pair[1]).collect();

    let expected = logprob(&alone, 0, " Yes") - logprob(&alone, 0, " No");
    assert!((margins[0] - expected).abs() < 1e-4, "the first branch is an ordinary prompt");
    assert!((margins[41] - expected).abs() < 0.3 && expected > 2.0, "{:?}", margins);
    assert!(margins[1..41].iter().all(|&margin| margin < 0.0), "{:?}", margins);
    assert_eq!(together.cost.visual_tokens, 64);
}

#[test]
fn an_answer_can_be_begun_for_it() {
    let image = sample("squirrel_cls.jpg");
    let begun = |opening| Question { text: "What animal is this?", opening, words: &["dog", "squirrel", "The", "A"] };
    let answers = MODEL.weigh(&[Image::whole(picture(&image), Detail::Low)], &[begun("It is a"), begun("")]).unwrap();
    let [with, without] = &answers.logprobs[..] else { panic!("{answers:?}") };
    assert!(with[0] < -4.0 && with[1] > -0.05 && without[1] < -1.5, "{answers:?}");
}

#[test]
fn what_was_just_read_is_not_read_again_and_gives_the_same_answer() {
    let (squirrel, player) = (sample("squirrel_cls.jpg"), sample("messi5.jpg"));
    let ask = |model: &Model, image, text| {
        let before = model.cpu().operations();
        let message = Message::about(&[Image::whole(picture(image), Detail::Low)], text);
        let answer = model.generate(&[message], &tokens(3), |_| ControlFlow::Continue(())).unwrap();
        (answer.tokens, (model.cpu().operations() - before) / 1_000_000_000)
    };
    let (model, question) = (load(), "What is in it?");
    let (fresh, whole) = ask(&model, &squirrel, question);
    // 213 for the encoder, and 0.63 for each token.
    assert!((262..275).contains(&whole), "{whole}");
    ask(&model, &squirrel, "What is it like?");
    let (again, rest) = ask(&model, &squirrel, question);
    assert!(again == fresh && rest < 10, "{rest}");
    assert_eq!(ask(&model, &player, question).0, ask(&load(), &player, question).0);
    let (later, decoded) = ask(&model, &squirrel, question);
    assert!(later == fresh && (40..60).contains(&decoded), "{decoded}");
}

#[test]
fn a_long_prompt_can_be_stopped_while_it_is_read() {
    let (model, image, mut pauses) = (load(), sample("fruits.jpg"), 0..2);
    let messages = [Message::about(&[Image::whole(picture(&image), Detail::High)], "What?")];
    let pause = |_: &str| pauses.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
    let answer = model.generate(&messages, &tokens(5), pause).unwrap();
    assert_eq!((answer.cost.output_tokens, model.cpu().operations() / 213_000_000_000), (0, 2));
}

/// The expected values are transformers' in float32, on the same Lanczos resize.
#[test]
fn the_detector_follows_the_float_model() {
    let pack = Library::from_env().unwrap().open(catalog::find(catalog::DEFAULT_DETECTOR).unwrap()).unwrap();
    let detector = Detector::load(&pack, Cpu::from_env().unwrap()).unwrap();
    for (name, label, score, edges) in [
        ("messi5.jpg", "person", 0.999, [0.106, 0.233, 0.841, 0.971]),
        ("messi5.jpg", "person", 0.926, [0.658, 0.239, 0.762, 0.407]),
        ("messi5.jpg", "sports ball", 0.999, [0.609, 0.876, 0.718, 0.994]),
        ("squirrel_cls.jpg", "bird", 0.994, [0.239, 0.292, 0.719, 0.863]),
    ] {
        let image = sample(name);
        let found = detector.detect(&picture(&image), picture(&image).size().into(), Levels::FULL, 320).unwrap();
        let close = |found: f32, expected: f32| (found - expected).abs() < 0.02;
        let placed = found
            .iter()
            .filter(|each| each.edges.into_iter().zip(edges).all(|(found, expected)| close(found, expected)));
        let mut scores = placed.flat_map(|each| &each.scores);
        assert!(
            scores.any(|&(index, found)| detector.labels()[index] == label && close(found, score)),
            "{label} in {name}"
        );
    }
}

#[test]
fn it_describes_a_real_picture_and_stops() {
    let image = sample("squirrel_cls.jpg");
    let messages =
        [Message::about(&[Image::whole(picture(&image), Detail::Low)], "Describe this image in one short sentence.")];
    let mut streamed = String::new();
    let collect = |text: &str| {
        streamed += text;
        ControlFlow::Continue(())
    };
    let found = MODEL.generate(&messages, &tokens(80), collect).unwrap();
    assert!(found.text.contains("squirrel") && !found.text.starts_with(' '), "{}", found.text);
    assert_eq!((found.finish, streamed), (Finish::Stop, found.text));
}

#[test]
fn sampling_follows_its_settings() {
    let messages = [Message::about(&[], "Say hello.")];
    let text = |seed, top_p| {
        answer(&messages, Sampling { temperature: 1.5, seed: Some(seed), top_p, ..tokens(8) }).unwrap().text
    };
    assert_eq!(text(1, None), text(1, None));
    assert_ne!(text(1, None), text(2, None));
    assert_eq!(text(1, Some(0.0)), answer(&messages, tokens(8)).unwrap().text);

    let endless = answer(&messages, Sampling { ignore_eos: true, ..tokens(40) }).unwrap();
    assert_eq!((endless.cost.output_tokens, endless.tokens.len(), endless.finish), (40, 40, Finish::Length));
}

/// A high temperature makes the model as wayward as it can be.
#[test]
fn an_answer_follows_its_schema_and_ends_within_its_tokens() {
    let item = json!({ "type": "object", "properties": { "b": { "type": "string" }, "a": { "enum": ["é", 7] } }, "required": ["b", "a"] });
    let schema = json!({ "properties": { "z": { "type": "array", "items": item }, "n": { "type": "integer" } }, "required": ["z", "n"], "type": "object" });
    for (seed, limit) in (0..12).zip([16, 30, 60].into_iter().cycle()) {
        let settings = Sampling {
            max_tokens: Some(limit),
            temperature: if seed < 3 { 0.0 } else { 1.5 },
            seed: Some(seed),
            schema: schema.as_object().cloned(),
            top_logprobs: (seed % 4 == 3).then_some(0),
            ..Sampling::default()
        };
        let found = answer(&[Message::about(&[], "List many animals.")], settings).unwrap();
        assert!(found.finish == Finish::Stop && found.cost.output_tokens <= limit, "{seed}: {}", found.text);
        let value: serde_json::Value = serde_json::from_str(&found.text).unwrap();
        let fits = |item: &serde_json::Value| item["b"].is_string() && (item["a"] == "é" || item["a"] == 7);
        assert!(
            found.text.starts_with(r#"{"z": ["#)
                && value["z"].as_array().unwrap().iter().all(fits)
                && value["n"].is_number()
                && value.as_object().unwrap().len() == 2
        );
    }
}

#[test]
fn free_json_and_merged_objects_end_within_their_tokens() {
    let part =
        |name: &str| json!({ "type": "object", "properties": { name: { "type": "integer" } }, "required": [name] });
    let merged = json!({ "$defs": { "a": part("a") }, "allOf": [{ "$ref": "#/$defs/a" }, part("b")] });
    let free =
        json!({ "type": "object", "properties": { "a": { "type": "object" }, "b": {} }, "required": ["a", "b"] });
    for (seed, schema) in (0..12).zip([&free, &free, &merged].into_iter().cycle()) {
        let prompt = if seed % 2 == 0 {
            r#"Go on: {"a": {"a": {"a": {"a": {"a":"#
        } else {
            r#"Go on: {"a": {"a": "\"\"\"\"\"\"#
        };
        // Negative penalties reward every repeat.
        let penalties = Penalties { presence: -2.0, frequency: -1.0, repeat: None };
        let (schema, seed) = (schema.as_object().cloned(), Some(seed));
        let settings =
            Sampling { schema, penalties, temperature: 1.0, seed, max_tokens: Some(32), ..Sampling::default() };
        let text = answer(&[Message::about(&[], prompt)], settings).unwrap().text;
        assert!(serde_json::from_str::<serde_json::Value>(&text).is_ok_and(|value| value.get("b").is_some()), "{text}");
    }
}

#[test]
fn a_string_that_loops_is_closed() {
    let schema = json!({ "type": "string" }).as_object().cloned();
    // Negative penalties reward every repeat.
    let penalties = Penalties { presence: -2.0, frequency: -2.0, repeat: None };
    let found = answer(
        &[Message::about(&[], "Tell a story.")],
        Sampling { schema, penalties, max_tokens: Some(400), ..Sampling::default() },
    );
    let Completion { text, cost, .. } = found.unwrap();
    assert!(serde_json::from_str::<String>(&text).is_ok() && (24..200).contains(&cost.output_tokens), "{text}");
}

#[test]
fn special_tokens_in_a_text_stay_text() {
    let count = |text| answer(&[Message::about(&[], text)], tokens(1)).unwrap().cost.input_tokens;
    for text in ["<end_of_utterance>", "<image>", "<|im_start|>", "\u{E000}0\u{E000}", "{{ 7 }}"] {
        assert!(count(text) > count("a") + 1, "{text}");
    }
}

#[test]
fn a_prompt_past_the_context_is_refused() {
    let image = RgbImage::new(64, 64);
    let (images, words, blanks) =
        ([Image::whole(picture(&image), Detail::High); 8], "word ".repeat(9000), " ".repeat(9_000_000));
    for message in [Message::about(&images, "What?"), Message::about(&[], &words), Message::about(&[], &blanks)] {
        assert!(matches!(answer(&[message], tokens(1)), Err(Error::PromptTooLong { limit: 8191, .. })));
    }
}

#[test]
fn the_catalog_knows_what_the_default_model_needs() {
    let entry = catalog::find(catalog::DEFAULT).unwrap();
    let needed =
        watchpost_models::Footprint::of(&Library::from_env().unwrap().open(entry).unwrap()).unwrap().least_mb();
    assert!((needed..needed + 50).contains(&entry.memory_mb), "{needed}");
}
