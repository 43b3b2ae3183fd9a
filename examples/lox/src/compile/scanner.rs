//! Splits source text into tokens, one at a time.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Punctuation or a keyword, told apart by its text.
    Fixed,
    Identifier,
    Number,
    String,
    /// Text that is no token. The token's text is the message.
    Error,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'s> {
    pub(super) kind: Kind,
    pub(super) text: &'s str,
    pub(super) line: u32,
}

const KEYWORDS: [&str; 16] = [
    "and", "class", "else", "false", "for", "fun", "if", "nil", "or", "print", "return", "super",
    "this", "true", "var", "while",
];

pub(super) struct Scanner<'s> {
    rest: &'s str,
    line: u32,
}

impl<'s> Scanner<'s> {
    pub(super) fn new(source: &'s str) -> Self {
        Self { rest: source, line: 1 }
    }

    pub(super) fn skip_to_end(&mut self) {
        self.rest = "";
    }

    pub(super) fn next_token(&mut self) -> Token<'s> {
        self.skip_blanks();
        let Some(first) = self.rest.chars().next() else { return self.take(Kind::End, 0) };
        match first {
            '(' | ')' | '{' | '}' | ';' | ',' | '.' | '-' | '+' | '/' | '*' => {
                self.take(Kind::Fixed, 1)
            }
            '!' | '=' | '<' | '>' => {
                self.take(Kind::Fixed, 1 + usize::from(self.rest[1..].starts_with('=')))
            }
            '"' => match self.rest[1..].find('"') {
                Some(length) => self.take(Kind::String, length + 2),
                None => self.reject(self.rest.len(), "Unterminated string."),
            },
            '0'..='9' => self.number(),
            'a'..='z' | 'A'..='Z' | '_' => self.word(),
            _ => self.reject(first.len_utf8(), "Unexpected character."),
        }
    }

    fn skip_blanks(&mut self) {
        loop {
            self.advance(self.span(0, |byte| matches!(byte, b' ' | b'\t' | b'\n')));
            if !self.rest.starts_with("//") {
                return;
            }
            self.advance(self.span(0, |byte| byte != b'\n'));
        }
    }

    fn number(&mut self) -> Token<'s> {
        let whole = self.span(0, |byte| byte.is_ascii_digit());
        let length = match self.rest.as_bytes()[whole..] {
            [b'.', b'0'..=b'9', ..] => self.span(whole + 1, |byte| byte.is_ascii_digit()),
            _ => whole,
        };
        self.take(Kind::Number, length)
    }

    fn word(&mut self) -> Token<'s> {
        let length = self.span(0, |byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let is_keyword = KEYWORDS.contains(&&self.rest[..length]);
        self.take(if is_keyword { Kind::Fixed } else { Kind::Identifier }, length)
    }

    /// Where the run of accepted bytes that begins at `start` ends.
    fn span(&self, start: usize, accept: impl Fn(u8) -> bool) -> usize {
        start + self.rest.as_bytes()[start..].iter().take_while(|&&byte| accept(byte)).count()
    }

    fn advance(&mut self, length: usize) -> &'s str {
        let text;
        (text, self.rest) = self.rest.split_at(length);
        self.line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        text
    }

    fn take(&mut self, kind: Kind, length: usize) -> Token<'s> {
        Token { kind, text: self.advance(length), line: self.line }
    }

    fn reject(&mut self, length: usize, message: &'static str) -> Token<'s> {
        Token { text: message, ..self.take(Kind::Error, length) }
    }
}
