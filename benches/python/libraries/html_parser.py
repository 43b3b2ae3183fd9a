"""Collects the links and text of a page with html.parser."""

from html.parser import HTMLParser

from libraries._catalogue import books

PAGE = "<!DOCTYPE html><html><body>{}</body></html>".format(
    "".join(
        f"""<!-- entry {book["number"]} -->
<div class="book" id=b{book["number"]} data-pages='{book["size"]["pages"]}'>
  <h2><a href="/books?number={book["number"]}&amp;view=full">{book["title"]}</a></h2>
  <img src="/covers/{book["number"]}.png" alt="Cover"/>
  <p>{book["summary"]} &mdash; <b>&#163;{book["price"]}</b><br></p>
  <ul>{"".join(f"<li>{tag}</li>" for tag in book["tags"])}</ul>
</div>
"""
        for book in books(500)
    )
)


class Scraper(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str | None] = []
        self.texts: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self.links.append(dict(attrs)["href"])

    def handle_data(self, data: str) -> None:
        if not data.isspace():
            self.texts.append(data)


def run() -> object:
    scraper = Scraper()
    scraper.feed(PAGE)
    scraper.close()
    return scraper.links, scraper.texts
