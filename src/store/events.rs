//! Finding events, and what people say of them.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, named_params, params};
use serde::{Deserialize, Serialize};

use super::Store;

const MAX_NOTE_BYTES: usize = 2000;
/// Events read at once, so that a long export never holds up a writer.
const PAGE: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Label {
    Right,
    Wrong,
    /// Takes a label off, or finds events that have none.
    None,
}

impl Label {
    fn name(self) -> &'static str {
        match self {
            Self::Right => "right",
            Self::Wrong => "wrong",
            Self::None => "none",
        }
    }
}

/// What is left out stays as it is.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marks {
    pub label: Option<Label>,
    pub note: Option<String>,
    pub pinned: Option<bool>,
}

/// What is left out is no condition.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub id: Option<String>,
    pub cameras: Option<Vec<String>>,
    /// Any of these.
    pub kinds: Vec<String>,
    pub alerts_only: bool,
    pub label: Option<Label>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Only those that began before the event of this [`Summary::number`].
    pub before: Option<i64>,
}

/// An event, as its latest revision has it.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub number: i64,
    pub id: String,
    pub revision: u32,
    pub camera: String,
    pub start_time: Timestamp,
    pub open: bool,
    pub alert: bool,
    pub severity: String,
    pub verdict: String,
    pub kinds: Vec<String>,
    pub title: Option<String>,
    pub description: Option<String>,
    pub label: Option<String>,
    pub note: Option<String>,
    pub pinned: bool,
}

impl Summary {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            number: row.get("number")?,
            id: row.get("id")?,
            revision: row.get("revision")?,
            camera: row.get("camera")?,
            start_time: Timestamp::from_millisecond(row.get("start_ms")?)?,
            open: row.get::<_, Option<String>>("run")?.is_some(),
            alert: row.get("alert")?,
            severity: row.get("severity")?,
            verdict: row.get("verdict")?,
            kinds: serde_json::from_str(&row.get::<_, String>("kinds")?)?,
            title: row.get("title")?,
            description: row.get("description")?,
            label: row.get("label")?,
            note: row.get("note")?,
            pinned: row.get("pinned")?,
        })
    }

    /// The end of the id, which is enough to name the event. Its start is only the time.
    pub fn short_id(&self) -> &str {
        &self.id[self.id.len().saturating_sub(8)..]
    }
}

/// A spreadsheet would run a cell that begins like a formula.
fn cell(text: &str) -> String {
    let guard = if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r', '\n']) { "'" } else { "" };
    format!("{guard}{text}")
}

impl Store {
    fn select(&self, filter: &Filter, after: i64, order: &str, limit: usize) -> Result<Vec<Summary>> {
        let connection = self.lock();
        let by_id = if filter.id.is_some() { "id = :id" } else { ":id IS NULL" };
        let mut query = connection.prepare_cached(&format!(
            "SELECT * FROM events
             WHERE number > :after AND number < :before AND {by_id} AND (alert OR NOT :alerts_only)
               AND start_ms >= :since AND start_ms < :until AND (:label IS NULL OR ifnull(label, 'none') = :label)
               AND (:cameras IS NULL OR camera IN (SELECT value FROM json_each(:cameras)))
               AND (:kinds = '[]' OR kinds IN (
                   SELECT kinds FROM (SELECT DISTINCT kinds FROM events) AS known
                   WHERE EXISTS (SELECT 1 FROM json_each(known.kinds) WHERE value IN (SELECT value FROM json_each(:kinds)))))
             ORDER BY number {order} LIMIT :limit"
        ))?;
        let values = named_params! {
            ":after": after, ":before": filter.before.unwrap_or(i64::MAX), ":id": filter.id, ":alerts_only": filter.alerts_only,
            ":since": filter.since.map_or(i64::MIN, Timestamp::as_millisecond),
            ":until": filter.until.map_or(i64::MAX, Timestamp::as_millisecond),
            ":label": filter.label.map(Label::name), ":limit": i64::try_from(limit).unwrap_or(i64::MAX),
            ":cameras": filter.cameras.as_ref().map(serde_json::to_string).transpose()?,
            ":kinds": serde_json::to_string(&filter.kinds)?,
        };
        query.query_and_then(values, Summary::read)?.collect()
    }

    /// The newest first.
    pub fn list(&self, filter: &Filter, limit: usize) -> Result<Vec<Summary>> {
        self.select(filter, 0, "DESC", limit)
    }

    /// Calls `visit` with pages of events, the oldest first.
    pub fn pages(&self, filter: &Filter, mut visit: impl FnMut(&[Summary]) -> Result<()>) -> Result<()> {
        let mut page = self.select(filter, 0, "ASC", PAGE)?;
        while let Some(last) = page.last() {
            visit(&page)?;
            page = self.select(filter, last.number, "ASC", PAGE)?;
        }
        Ok(())
    }

    pub fn summary(&self, id: &str) -> Result<Option<Summary>> {
        Ok(self.list(&Filter { id: Some(id.into()), ..Filter::default() }, 1)?.pop())
    }

    /// The event whose id ends in `ending`.
    pub fn find(&self, ending: &str) -> Result<Summary> {
        ensure!(ending.len() >= 6, "give an event's id, or at least its last 6 characters");
        let ids: Vec<String> = {
            let connection = self.lock();
            let mut query =
                connection.prepare("SELECT id FROM events WHERE substr(id, -length(?1)) = lower(?1) LIMIT 2")?;
            query.query_map([ending], |row| row.get(0))?.collect::<Result<_, _>>()?
        };
        let missing = || format!("there is no event {ending:?}; check --data");
        match &ids[..] {
            [_, _] => bail!("several events' ids end in {ending:?}; give more of it, from `events list --json`"),
            ids => self.summary(ids.first().with_context(missing)?)?.with_context(missing),
        }
    }

    /// The JSON of each of an event's revisions, in order.
    pub fn revisions(&self, id: &str) -> Result<Vec<String>> {
        let connection = self.lock();
        let mut query = connection.prepare_cached("SELECT record FROM records WHERE id = ? ORDER BY revision")?;
        Ok(query.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// The JSON of an event's latest revision.
    pub fn latest(&self, id: &str) -> Result<String> {
        let query = "SELECT record FROM records WHERE id = ? ORDER BY revision DESC LIMIT 1";
        self.lock()
            .query_row(query, [id], |row| row.get(0))
            .optional()?
            .with_context(|| format!("there is no event {id:?}"))
    }

    pub fn mark(&self, id: &str, Marks { label, note, pinned }: &Marks) -> Result<()> {
        ensure!(
            note.as_ref().is_none_or(|note| note.len() <= MAX_NOTE_BYTES),
            "a note has at most {MAX_NOTE_BYTES} bytes"
        );
        let update = "UPDATE events SET label = nullif(ifnull(?2, label), 'none'), note = nullif(ifnull(?3, note), ''),
                      pinned = ifnull(?4, pinned) WHERE id = ?1";
        self.with_room(|| {
            Ok(self.lock().execute(update, params![id, label.map(Label::name), note, pinned]).map(drop)?)
        })
    }

    /// A row for each event, the oldest first.
    pub fn write_csv(&self, filter: &Filter, output: impl Write) -> Result<()> {
        let mut csv = csv::Writer::from_writer(output);
        let mut row = |cells: [&str; 12]| csv.write_record(cells.map(cell)).map_err(std::io::Error::from);
        row([
            "id",
            "start_time",
            "camera",
            "kinds",
            "alert",
            "severity",
            "verdict",
            "title",
            "description",
            "label",
            "note",
            "pinned",
        ])?;
        self.pages(filter, |page| {
            Ok(page.iter().try_for_each(|event| {
                let [title, description, label, note] = [&event.title, &event.description, &event.label, &event.note]
                    .map(|text| text.as_deref().unwrap_or_default());
                let (start, kinds, [alert, pinned]) = (
                    event.start_time.to_string(),
                    event.kinds.join(" "),
                    [event.alert, event.pinned].map(|flag| flag.to_string()),
                );
                row([
                    &event.id,
                    &start,
                    &event.camera,
                    &kinds,
                    &alert,
                    &event.severity,
                    &event.verdict,
                    title,
                    description,
                    label,
                    note,
                    &pinned,
                ])
            })?)
        })?;
        Ok(csv.flush()?)
    }
}
