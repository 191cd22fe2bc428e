"""Why a file is refused or a card is left out, in each of the pages' languages. A model is told the English."""

from enum import Enum


class Reason(Enum):
    EMPTY = "The file is empty.", "文件是空的。"
    TOO_LARGE = "The file is larger than 100 MiB.", "文件超过了 100 MiB。"
    UNPACKS_TOO_LARGE = "The archive unpacks to more than 500 MiB.", "压缩包解压后超过了 500 MiB。"
    TOO_MANY_FILES = (
        "The archive holds too many files. Export it again without media.",
        "压缩包里的文件太多。请重新导出，不要包含媒体文件。",
    )
    DAMAGED = (
        "The file is damaged, or is not what its name says. Export it again.",
        "文件已损坏，或内容与文件名不符。请重新导出。",
    )
    UNREADABLE_FORMATS = (
        "The formats of its cells cannot be read, so a number or a marked letter could come out wrong. Open it in a "
        "spreadsheet program, and save it again as .xlsx or CSV UTF-8.",
        "无法读取单元格的格式，数字或带标记的文字可能出错。请用电子表格程序打开，再另存为 .xlsx 或 CSV UTF-8。",
    )
    DECK_TOO_LARGE = (
        "One import takes up to 20,000 cards, a million reviews and 16 million characters. Split the deck.",
        "一次最多导入 20,000 张卡片、100 万条复习记录、1600 万个字符。请把牌组拆开。",
    )
    TOO_WIDE = (
        "A row has over 100,000 cells or 5 million characters, or a quote in it is never closed.",
        "有一行超过了 100,000 个单元格或 500 万个字符，或者其中的引号没有闭合。",
    )
    TOO_HEAVY = (
        "It needs more memory or work than one file may have. Split it.",
        "它需要的内存或计算量超过了单个文件的上限。请把它拆开。",
    )
    NO_ANKI = (
        "This service's machine cannot read or write Anki's files. A spreadsheet or CSV works.",
        "运行这个服务的机器无法读写 Anki 的文件。电子表格或 CSV 可以使用。",
    )
    TOO_MUCH_MEDIA = (
        "Your pictures and sounds would take more than 1 GiB. Export the deck without media, or delete another.",
        "你的图片和声音将超过 1 GiB。请导出不含媒体的牌组，或删除别的牌组。",
    )
    WRONG_COLUMNS = (
        "The front, the back and the example must be different columns of the table.",
        "正面、背面和例句必须是表格中不同的列。",
    )
    CHOSEN_ALREADY = (
        "This choice was not used, because the file has been added with another. To change that, have the tutor undo "
        "the import, and add the file again.",
        "这次的选择没有生效，因为文件已经按另一种选择添加了。如果要更改，请让导师撤销这次导入，再重新添加文件。",
    )
    NOT_KEPT = (
        "The file is gone: its import was undone, or it waited for over a day. Add it again.",
        "文件已被删除：导入已撤销，或者等待超过了一天。请重新添加。",
    )
    UNUSABLE_KIND = (
        "This kind of file cannot be studied from. These can: PDF, Word (.docx), slides (.pptx), EPUB, text, "
        "web pages, subtitles, spreadsheets and Anki decks. Show a photo to your tutor, who can save its text.",
        "这种文件无法用来学习。可以使用：PDF、Word（.docx）、幻灯片（.pptx）、EPUB、文本、网页、字幕、"
        "电子表格和 Anki 牌组。如果是照片，请发给导师，请导师把上面的文字保存下来。",
    )
    UNREADABLE_DOCUMENT = (
        "No text can be read from it. It may be damaged, locked with a password, or only pictures.",
        "无法从中读出文字。它可能已损坏、设有密码，或者只有图片。",
    )
    NOT_TRANSCRIBED = (
        "DeepTutor could not turn the recording into text, which takes a speech model. Add its subtitles instead.",
        "DeepTutor 无法把录音转成文字，这需要语音模型。请改为添加它的字幕。",
    )
    OUTAGE = (
        "DeepTutor, which keeps your documents, does not answer just now. Try again in a few minutes.",
        "保存文档的 DeepTutor 暂时没有响应。请过几分钟再试。",
    )
    NO_CARDS = (
        "No cards were found. Each needs a front and a back, with a tab, a comma or the like between them.",
        "没有找到卡片。每张卡片都要有正面和背面，中间用制表符、逗号之类的符号隔开。",
    )
    NOT_ONE_FILE = "Send one file, in the form field called file.", "请在名为 file 的表单字段中发送一个文件。"
    CUT_OFF = "The file did not arrive whole. Send it again.", "文件没有传完整。请重新上传。"
    INTERRUPTED = "The service stopped before it was read. Add it again.", "服务在读完文件之前中断了。请重新添加。"
    LINK_USED_UP = (
        "This link has taken its 20 files. Ask for a new one.",
        "这个链接已经接收了 20 个文件。请再要一个新链接。",
    )
    BUSY = "The service is busy. Wait a minute, and send it again.", "服务正忙。请等一分钟再发送。"
    BROKEN = "The service cannot take files just now. Tell its owner.", "服务现在无法接收文件。请告诉管理者。"
    NO_ROOM = "The service has no room to store the file. Tell its owner.", "服务没有空间存放这个文件。请告诉管理者。"

    NO_FRONT = "Its front has no text.", "正面没有文字。"
    NO_BACK = "Its back has no text.", "背面没有文字。"
    NO_DELETION = (
        "It is empty in Anki too: its note has no such deletion.",
        "它在 Anki 里也是空卡片：笔记中没有这个填空。",
    )
    PICTURE = "It hides a part of a picture, which cannot be shown here.", "这是图片遮挡卡片，这里无法显示。"
    NO_PICTURE = (
        "Its question needs a picture or sound that is not in the file, is over 5 MiB, or is of an unusual kind.",
        "问题所需的图片或声音不在文件里、超过 5 MiB，或者格式不常见。",
    )
    TOO_LONG = "One side has over 50,000 characters.", "有一面超过了 50,000 个字符。"
    UNREADABLE = "It cannot be read.", "无法读取。"
    TITLE = "It is a title or a comment.", "这是标题或注释。"
    SHEET = "This whole sheet is left out.", "整个工作表都没有导入。"
    TOO_MANY_CELLS = (
        "It has more cells than the other rows. Put quotes around a cell that has a comma or the like in it.",
        "这一行的单元格比其他行多。请给含有逗号等分隔符的单元格加上引号。",
    )
    NO_SUCH_OPTION = "Its answer is none of its options.", "答案不是其中的任何一个选项。"
    TWICE = "The same card is in the file twice.", "同一张卡片在文件里出现了两次。"

    def said_in(self, language: str) -> str:
        english, chinese = self.value
        return str(chinese if language == "zh" else english)


class UnusableFileError(Exception):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.said_in("en"))
        self.reason = reason
