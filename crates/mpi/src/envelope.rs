//! What one rank tells another. All envelopes have one tag, so those of one sender arrive in order:
//! word that a rank has left comes after all that it sent.

use halvik_base::{Result, ensure, error};

/// The tag of envelopes. Each payload that travels apart has another.
pub(crate) const TAG: u16 = 0;
/// A payload of up to this many bytes travels in its envelope, which saves a round trip.
pub(crate) const LARGEST_ENCLOSED: usize = 8 << 10;
const LONGEST_TEXT: usize = 2 << 10;
/// No envelope is larger.
pub(crate) const CAPACITY: usize = size_of::<Header>() + 2 * LONGEST_TEXT + LARGEST_ENCLOSED;
/// Changes with the format, and with the messages that a collective is made of.
const VERSION: u64 = 1;

/// The version, kind, sender, group, tag, and lengths of the payload, the route and the label.
type Header = [u64; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Message,
    /// The sender has left the group. If it failed, the label says why.
    Left,
    /// The sender has left the job, and sends no more envelopes.
    Ended,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Payload {
    Enclosed(Vec<u8>),
    Apart { tag: u16, length: usize },
}

impl Payload {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Enclosed(bytes) => bytes.len(),
            Self::Apart { length, .. } => *length,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) kind: Kind,
    pub(crate) sender: u32,
    pub(crate) group: u64,
    /// The channel of the group that it travels on.
    pub(crate) route: String,
    /// What it is part of, in words. A long one is cut.
    pub(crate) label: String,
    pub(crate) payload: Payload,
}

pub(crate) fn check_route(route: &str) -> Result<()> {
    let length = route.len();
    ensure!(
        length <= LONGEST_TEXT,
        InvalidArgument,
        "a channel's name has {length} bytes; expected at most {LONGEST_TEXT}"
    );
    Ok(())
}

impl Envelope {
    pub(crate) fn notice(kind: Kind, sender: u32, group: u64, label: String) -> Self {
        Self {
            kind,
            sender,
            group,
            route: String::new(),
            label,
            payload: Payload::Enclosed(Vec::new()),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let label = &self.label[..self.label.floor_char_boundary(LONGEST_TEXT)];
        let (tag, enclosed) = match &self.payload {
            Payload::Enclosed(bytes) => (TAG, &bytes[..]),
            Payload::Apart { tag, .. } => (*tag, &[][..]),
        };
        let [length, route_length, label_length] =
            [self.payload.len(), self.route.len(), label.len()].map(|it| it as u64);
        let (kind, sender, tag) = (self.kind as u64, self.sender.into(), tag.into());
        let header: Header =
            [VERSION, kind, sender, self.group, tag, length, route_length, label_length];
        [bytemuck::bytes_of(&header), self.route.as_bytes(), label.as_bytes(), enclosed].concat()
    }

    /// Reads one from `take`, which gives as many of its next bytes as it is asked for.
    pub(crate) fn decode(mut take: impl FnMut(u64) -> Result<Vec<u8>>) -> Result<Self> {
        let [version, kind, sender, group, tag, length, route, label]: Header =
            bytemuck::pod_read_unaligned(&take(size_of::<Header>() as u64)?);
        let kind = [Kind::Message, Kind::Left, Kind::Ended].get(kind as usize).copied();
        let kind = kind.filter(|_| version == VERSION).ok_or_else(|| {
            error!(Incompatible, "another rank runs a release of Halvik whose messages differ")
        })?;
        let mut text = |length| take(length).map(|it| String::from_utf8_lossy(&it).into_owned());
        let (route, label) = (text(route)?, text(label)?);
        let payload = match tag as u16 {
            TAG => Payload::Enclosed(take(length)?),
            tag => Payload::Apart { tag, length: length as usize },
        };
        Ok(Self { kind, sender: sender as u32, group, route, label, payload })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(mut bytes: &[u8]) -> Result<Envelope> {
        Envelope::decode(|length| Ok(bytes.split_off(..length as usize).unwrap().to_vec()))
    }

    #[test]
    fn the_largest_envelope_fits_with_its_label_cut_between_characters() {
        let mut envelope = Envelope::notice(Kind::Message, 3, 1 << 40, "€".repeat(LONGEST_TEXT));
        envelope.route = "r".repeat(LONGEST_TEXT);
        envelope.payload = Payload::Enclosed(vec![7; LARGEST_ENCLOSED]);
        let bytes = envelope.encode();
        assert!(bytes.len() <= CAPACITY);
        envelope.label = "€".repeat(LONGEST_TEXT / 3);
        assert_eq!(decode(&bytes).unwrap(), envelope);
    }

    #[test]
    fn another_version_is_refused() {
        let mut bytes = Envelope::notice(Kind::Ended, 0, 0, String::new()).encode();
        bytes[0] += 1;
        assert!(decode(&bytes).unwrap_err().message().contains("release of Halvik"));
    }
}
