"""A report in a real browser."""

import shutil
from contextlib import contextmanager

from tests.support.needs import needs

WIDE = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}


@contextmanager
def opened(file, viewport=WIDE):
    """The page in Chromium. It must raise no error, and load nothing but itself."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    needs(chromium, "chromium is not installed")
    from playwright.sync_api import sync_playwright

    complaints = []
    requests = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport=viewport)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(file.as_uri())
        yield page
    assert complaints == []
    assert {url for url in requests if not url.startswith("data:")} == {file.as_uri()}


def overlapping_labels(page):
    """Each two texts of one plot that overlap, or one that its edge cuts, after the plot's title."""
    return page.evaluate("""() => {
      const found = [];
      for (const image of [...document.images]) {
        const holder = document.body.appendChild(document.createElement("div"));
        const bytes = Uint8Array.from(atob(image.src.split(",")[1]), letter => letter.charCodeAt(0));
        holder.innerHTML = new TextDecoder().decode(bytes);
        const edge = holder.querySelector("svg").getBoundingClientRect();
        const texts = [...holder.querySelectorAll("text")];
        texts.forEach((text, index) => {
          const a = text.getBoundingClientRect();
          if (a.left < edge.left - 1 || a.right > edge.right + 1)
            found.push([image.alt, text.textContent, ""]);
          for (const other of texts.slice(index + 1)) {
            const b = other.getBoundingClientRect();
            const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
            const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
            // A text's box is taller than its letters.
            if (across > 1 && down > 4) found.push([image.alt, text.textContent, other.textContent]);
          }
        });
        holder.remove();
      }
      return found;
    }""")
