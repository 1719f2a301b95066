"""Write the manual's generated pages into docs/: python -m tools.manual"""

from faceproof.storage.files import write_bytes
from tools.manual.pages import generated_pages

for path, text in generated_pages().items():
    write_bytes(path, text.encode(), private=False)
