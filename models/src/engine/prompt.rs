//! From messages to the tokens and tiles that the decoder reads.

use serde::Serialize;
use serde_json::json;
use watchpost_kernels::pixels::{Levels, Picture, Rect, Size, View};

use super::{Cost, Model, Rendering};
use crate::families::{Piece, Position};
use crate::{Detail, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
}

#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub picture: Picture<'a>,
    pub crop: Rect,
    pub levels: Levels,
    pub detail: Detail,
}

impl<'a> Image<'a> {
    pub fn whole(picture: Picture<'a>, detail: Detail) -> Self {
        Self { picture, crop: picture.size().into(), levels: Levels::FULL, detail }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Text(&'a str),
    Image(Image<'a>),
}

#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub role: Role,
    pub parts: Vec<Part<'a>>,
}

impl<'a> Message<'a> {
    /// The usual request: some images, and then a text about them.
    pub fn about(images: &[Image<'a>], text: &'a str) -> Self {
        Self { role: Role::User, parts: images.iter().copied().map(Part::Image).chain([Part::Text(text)]).collect() }
    }
}

/// One row of the decoder's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub content: Content,
    pub position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Token(u32),
    /// A row of one of the prompt's tiles.
    Tile {
        tile: usize,
        row: usize,
    },
}

#[derive(Default)]
pub(super) struct Prompt<'a> {
    pub slots: Vec<Slot>,
    pub tiles: Vec<(Image<'a>, View)>,
    pub renderings: Vec<Rendering>,
    /// The position after the slots, on every axis.
    pub next: usize,
    /// Whether the template ends within a line, so that the answer begins with a space.
    pub mid_line: bool,
    /// Whether the template has begun some reasoning, which comes before the answer.
    pub thinks: bool,
}

impl Prompt<'_> {
    /// Before any time has been spent.
    pub fn cost(&self) -> Cost {
        let visual_tokens = self.slots.iter().filter(|slot| matches!(slot.content, Content::Tile { .. })).count();
        Cost { renderings: self.renderings.clone(), visual_tokens, input_tokens: self.slots.len(), ..Cost::default() }
    }

    fn push(&mut self, content: Content) {
        self.slots.push(Slot { content, position: [self.next; 3] });
        self.next += 1;
    }

    pub fn push_tokens(&mut self, ids: impl IntoIterator<Item = u32>) {
        ids.into_iter().for_each(|id| self.push(Content::Token(id)));
    }

    /// The rows of the next tile, laid out in their grid if `spatial`.
    fn push_tile(&mut self, Size { width, height }: Size, spatial: bool) {
        let (tile, first) = (self.tiles.len(), self.next);
        let contents = (0..width * height).map(|row| Content::Tile { tile, row });
        if !spatial {
            return contents.for_each(|content| self.push(content));
        }
        let positions = (0..width * height).map(|row| [first, first + row / width, first + row % width]);
        self.slots.extend(contents.zip(positions).map(|(content, position)| Slot { content, position }));
        self.next += width.max(height);
    }
}

/// Brackets the number of a text part while the template is rendered, so that the template never sees the text.
const PLACEHOLDER: char = '\u{E000}';
/// No prompt that fits the context has more bytes for each token, short of a wall of blanks.
const MOST_BYTES_PER_TOKEN: usize = 32;

struct Builder<'a, 'm> {
    model: &'m Model,
    texts: Vec<&'a str>,
    images: std::vec::IntoIter<Image<'a>>,
    prompt: Prompt<'a>,
}

impl Builder<'_, '_> {
    fn markup(&mut self, mut markup: &str) -> Result<()> {
        while let Some((before, (token, id), after)) = self.model.vocabulary.split_special(markup) {
            self.text(before)?;
            if token == self.model.network.vision.marker() {
                self.image()?;
            } else {
                self.prompt.push_tokens([id]);
            }
            markup = after;
        }
        self.text(markup)
    }

    fn text(&mut self, run: &str) -> Result<()> {
        let restore = |(index, piece): (usize, _)| match index % 2 {
            0 => piece,
            _ => str::parse(piece).ok().and_then(|number: usize| self.texts.get(number)).copied().unwrap_or_default(),
        };
        let text: String = run.split(PLACEHOLDER).enumerate().map(restore).collect();
        self.model.check_fits(text.len() / MOST_BYTES_PER_TOKEN)?;
        self.prompt.push_tokens(self.model.vocabulary.encode(&text)?);
        self.model.check_fits(self.prompt.slots.len())
    }

    fn image(&mut self) -> Result<()> {
        let image = self.images.next().ok_or_else(|| Error::inference("the chat template added an image"))?;
        if !image.crop.lies_in(image.picture.size()) {
            return Err(Error::Request("a crop is not inside its picture".into()));
        }
        let mut rendering = Rendering { detail: image.detail, tiles: Vec::new() };
        for piece in self.model.network.vision.pieces(image.crop, image.detail)? {
            match piece {
                Piece::Markup(markup) => self.markup(&markup)?,
                Piece::Tile { view, tokens } => {
                    self.prompt.push_tile(tokens, self.model.network.text.layout.spatial);
                    self.prompt.tiles.push((image, view.clone()));
                    rendering.tiles.push(view);
                }
            }
        }
        self.prompt.renderings.push(rendering);
        Ok(())
    }
}

impl Model {
    /// Fails unless the context holds `tokens` and one more for the answer.
    pub(super) fn check_fits(&self, tokens: usize) -> Result<()> {
        if tokens < self.context() { Ok(()) } else { Err(Error::PromptTooLong { tokens, limit: self.context() - 1 }) }
    }

    pub(super) fn prompt<'a>(&self, messages: &[Message<'a>]) -> Result<Prompt<'a>> {
        if messages.is_empty() || messages.iter().any(|message| message.parts.is_empty()) {
            return Err(Error::Request("there must be a message, and every message needs content".into()));
        }
        self.check_fits(messages.iter().map(|message| message.parts.len()).sum())?;
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        let mut stand_in = |part: &Part<'a>| match *part {
            Part::Text(text) => {
                texts.push(text);
                json!({ "type": "text", "text": format!("{PLACEHOLDER}{}{PLACEHOLDER}", texts.len() - 1) })
            }
            Part::Image(image) => {
                images.push(image);
                json!({ "type": "image" })
            }
        };
        let messages = messages.iter().map(|message| {
            json!({ "role": message.role, "content": message.parts.iter().map(&mut stand_in).collect::<Vec<_>>() })
        });
        let markup = self.vocabulary.render(&messages.collect())?;
        let (mid_line, thinks) = (!markup.ends_with(char::is_whitespace), markup.ends_with("<think>\n"));
        let prompt = Prompt { mid_line, thinks, ..Prompt::default() };
        let mut builder = Builder { model: self, texts, images: images.into_iter(), prompt };
        builder.markup(&markup)?;
        // An answer about a picture that the model never saw would be invented.
        if builder.images.len() > 0 {
            return Err(Error::Request("this model's chat template has no place for an image in that message".into()));
        }
        if !matches!(builder.prompt.slots.last(), Some(Slot { content: Content::Token(_), .. })) {
            return Err(Error::inference("its chat template does not lead up to an answer"));
        }
        Ok(builder.prompt)
    }
}
