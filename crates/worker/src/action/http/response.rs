//! Where a response ends, and whether its connection can take another call: RFC 9112, 6.3 and 9.3.
//! httparse does the parsing. Nothing here reads from a connection.

use std::mem::MaybeUninit;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use http::StatusCode;
use httparse::Status;
use quorate_model::limits::RESPONSE_HEADERS;

#[derive(Debug, PartialEq)]
pub struct Head {
    pub status: StatusCode,
    pub location: Option<String>,
    pub body: Body,
    /// The server means to keep the connection open.
    pub persists: bool,
    /// For how long, if it says.
    pub idle_time: Option<Duration>,
}

/// What is still to come of a body.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Bytes(u64),
    UntilClosed,
    ChunkSize,
    Chunk(u64),
    Trailer,
}

/// The start of some input that belongs to a body.
#[derive(Debug, PartialEq)]
pub enum Piece {
    Content(usize),
    Framing(usize),
}

impl Head {
    /// The final head at the start of `input`, once it is whole, and how many bytes that took.
    pub fn parse(input: &[u8], asked_for_head: bool) -> anyhow::Result<Option<(Head, usize)>> {
        let mut taken = 0;
        loop {
            let mut headers = [const { MaybeUninit::uninit() }; RESPONSE_HEADERS];
            let mut response = httparse::Response::new(&mut []);
            let parsed = httparse::ParserConfig::default()
                .parse_response_with_uninit_headers(&mut response, &input[taken..], &mut headers)
                .context("the response is not valid HTTP")?;
            let Status::Complete(length) = parsed else {
                return Ok(None);
            };
            taken += length;
            // After 101 nothing more comes as HTTP.
            if !matches!(response.code, Some(100 | 102..200)) {
                return Ok(Some((Head::of(&response, asked_for_head)?, taken)));
            }
        }
    }

    fn of(response: &httparse::Response<'_, '_>, asked_for_head: bool) -> anyhow::Result<Head> {
        let values = |name: &'static str| {
            let headers = response.headers.iter();
            headers
                .filter(move |header| header.name.eq_ignore_ascii_case(name))
                .map(|header| header.value)
        };
        let words = |name| values(name).flat_map(words_of);
        let says = |word: &[u8]| words("connection").any(|said| said.eq_ignore_ascii_case(word));
        let status = StatusCode::from_u16(response.code.unwrap_or_default())?;
        let coding = words("transfer-encoding").next_back();
        let mut lengths = words("content-length");
        let length = lengths.next();
        let body = match (coding, length) {
            _ if asked_for_head || matches!(status.as_u16(), 101 | 204 | 304) => Body::Bytes(0),
            (Some(coding), _) if coding.eq_ignore_ascii_case(b"chunked") => Body::ChunkSize,
            (Some(_), _) | (None, None) => Body::UntilClosed,
            (None, Some(length)) => number(length)
                .filter(|_| lengths.all(|other| other == length))
                .map(Body::Bytes)
                .context("the response's Content-Length is not valid")?,
        };
        let doubtful = body == Body::UntilClosed
            || status == StatusCode::SWITCHING_PROTOCOLS
            || (coding.is_some() && length.is_some());
        Ok(Head {
            status,
            location: values("location")
                .next()
                .map(|value| String::from_utf8_lossy(value).into_owned()),
            body,
            persists: !doubtful
                && !says(b"close")
                && (response.version == Some(1) || says(b"keep-alive")),
            idle_time: words("keep-alive")
                .find_map(|word| number(word.strip_prefix(b"timeout=")?))
                .map(Duration::from_secs),
        })
    }
}

impl Body {
    pub fn is_over(self) -> bool {
        self == Body::Bytes(0)
    }

    /// Takes the start of `input`. `None` if that needs more of it.
    pub fn take(&mut self, input: &[u8]) -> anyhow::Result<Option<Piece>> {
        let content = |left: &mut u64| {
            let length = (*left).min(input.len() as u64);
            *left -= length;
            Some(Piece::Content(length as usize))
        };
        let (next, length) = match self {
            _ if input.is_empty() => return Ok(None),
            Body::UntilClosed => return Ok(Some(Piece::Content(input.len()))),
            Body::Chunk(0) => match input {
                [b'\r'] => return Ok(None),
                [b'\r', b'\n', ..] => (Body::ChunkSize, 2),
                _ => bail!("a chunk is longer than it says"),
            },
            Body::Bytes(left) | Body::Chunk(left) => return Ok(content(left)),
            Body::ChunkSize => {
                let invalid = || anyhow!("a chunk's size is not valid");
                // httparse reads no digits at all as zero, which would end the body early.
                ensure!(input[0].is_ascii_hexdigit(), invalid());
                match httparse::parse_chunk_size(input).map_err(|_| invalid())? {
                    Status::Partial => return Ok(None),
                    Status::Complete((length, 0)) => (Body::Trailer, length),
                    Status::Complete((length, size)) => (Body::Chunk(size), length),
                }
            }
            Body::Trailer => {
                let mut headers = [httparse::EMPTY_HEADER; RESPONSE_HEADERS];
                match httparse::parse_headers(input, &mut headers)? {
                    Status::Partial => return Ok(None),
                    Status::Complete((length, _)) => (Body::Bytes(0), length),
                }
            }
        };
        *self = next;
        Ok(Some(Piece::Framing(length)))
    }
}

/// The items of a header's value that is a list.
pub fn words_of(value: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
}

fn number(digits: &[u8]) -> Option<u64> {
    let text = str::from_utf8(digits).ok()?;
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The status, the content, whether the connection persists, and what is left unread.
    fn read(text: &str, at_once: usize) -> anyhow::Result<(u16, String, bool, String)> {
        let mut arrivals = text.as_bytes().chunks(at_once);
        let (mut input, mut content) = (Vec::new(), Vec::new());
        let mut head = loop {
            input.extend(arrivals.next().context("cut")?);
            if let Some((head, length)) = Head::parse(&input, false)? {
                input.drain(..length);
                break head;
            }
        };
        while !head.body.is_over() {
            match head.body.take(&input)? {
                Some(Piece::Content(length)) => content.extend(input.drain(..length)),
                Some(Piece::Framing(length)) => drop(input.drain(..length)),
                None => match arrivals.next() {
                    Some(more) => input.extend(more),
                    None if head.body == Body::UntilClosed => break,
                    None => bail!("cut"),
                },
            }
        }
        input.extend(arrivals.flatten());
        let [content, rest] = [content, input].map(|bytes| String::from_utf8(bytes).unwrap());
        Ok((head.status.as_u16(), content, head.persists, rest))
    }

    #[test]
    fn a_response_ends_where_it_says_however_it_arrives() {
        let chunks = "2;x=y\nok\nA\n0123456789\n0\nSum: 1\n\n";
        #[rustfmt::skip]
        let cases = [
            ("HTTP/1.1 200 OK\ncontent-LENGTH: 2\n\nokNEXT".into(), 200, "ok", true, "NEXT"),
            ("HTTP/1.1 200\nContent-Length: 2, 2\nContent-Length: 2\n\nok".into(), 200, "ok", true, ""),
            ("HTTP/1.1 100 Continue\n\nHTTP/1.1 103 Hints\nLink: a\n\nHTTP/1.1 500 No\nContent-Length: 0\n\n".into(), 500, "", true, ""),
            (format!("HTTP/1.1 200 OK\nTransfer-Encoding: gzip, Chunked\n\n{chunks}NEXT"), 200, "ok0123456789", true, "NEXT"),
            (format!("HTTP/1.1 200 OK\nContent-Length: 1\nTransfer-Encoding: chunked\n\n{chunks}"), 200, "ok0123456789", false, ""),
            ("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n0\n\n".into(), 200, "", true, ""),
            ("HTTP/1.1 200 OK\nTransfer-Encoding: gzip\nContent-Length: 1\n\nall".into(), 200, "all", false, ""),
            ("HTTP/1.1 200 OK\n\nall".into(), 200, "all", false, ""),
            ("HTTP/1.1 204 None\n\n".into(), 204, "", true, ""),
            ("HTTP/1.1 304 Same\nContent-Length: 9\n\n".into(), 304, "", true, ""),
            ("HTTP/1.1 101 Other\n\nx".into(), 101, "", false, "x"),
            ("HTTP/1.1 200 OK\nConnection: te, Close\nContent-Length: 0\n\n".into(), 200, "", false, ""),
            ("HTTP/1.0 200 OK\nContent-Length: 0\n\n".into(), 200, "", false, ""),
            ("HTTP/1.0 200 OK\nConnection: Keep-Alive\nContent-Length: 0\n\n".into(), 200, "", true, ""),
        ];
        for (text, status, content, persists, rest) in cases {
            let text: String = text.replace('\n', "\r\n");
            for at_once in 1..=text.len() {
                let expected = (status, content.into(), persists, rest.into());
                assert_eq!(read(&text, at_once).unwrap(), expected, "{text}");
            }
        }
    }

    #[test]
    fn a_response_whose_end_is_unclear_is_refused() {
        for (rest, cause) in [
            (
                "Content-Length: 1\nContent-Length: 2\n\nok",
                "Content-Length",
            ),
            ("Content-Length: +2\n\nok", "Content-Length"),
            (
                "Content-Length: 99999999999999999999\n\nok",
                "Content-Length",
            ),
            (
                "Transfer-Encoding: chunked\n\n1\nok\n0\n\n",
                "longer than it says",
            ),
            ("Transfer-Encoding: chunked\n\n\n\n", "size is not valid"),
            ("Transfer-Encoding: chunked\n\n1g\n", "size is not valid"),
            ("no colon\n\n", "not valid HTTP"),
        ] {
            let text = format!("HTTP/1.1 200 OK\n{rest}").replace('\n', "\r\n");
            let error = read(&text, 3).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn an_answer_to_head_has_no_body_and_a_stated_idle_time_is_read() {
        let text = b"HTTP/1.1 200 OK\r\nKeep-Alive: max=9, timeout=5\r\nContent-Length: 7\r\n\r\n";
        let (head, _) = Head::parse(text, true).unwrap().unwrap();
        assert!(head.body.is_over());
        assert_eq!(head.idle_time, Some(Duration::from_secs(5)));
    }
}
