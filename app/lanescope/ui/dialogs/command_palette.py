"""Finds any command of the menus by a few of its letters."""

from collections.abc import Iterator

from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QHeaderView,
    QLineEdit,
    QMenu,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

_WIDTH = 580
_MOST_ROWS = 20
_LIST_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class CommandPalette(QFrame):
    def __init__(self, menus: list[QMenu], window: QWidget) -> None:
        super().__init__(window, Qt.WindowType.Popup)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setStyleSheet("CommandPalette { border: 1px solid palette(placeholder-text) }")
        self._commands = [command for menu in menus for command in _commands_of(menu, "")]
        self._listed: list[QAction] = []
        self.field = QLineEdit(placeholderText="Type a command, a panel or a report")
        self.list = QTreeWidget(columnCount=3)
        self.list.setHeaderHidden(True)
        self.list.setRootIsDecorated(False)
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.header().setStretchLastSection(False)
        self.list.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.list.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        column = QVBoxLayout(self)
        column.setContentsMargins(6, 6, 6, 6)
        column.addWidget(self.field)
        column.addWidget(self.list)
        self.field.installEventFilter(self)
        self.field.textChanged.connect(self._filter)
        self.field.returnPressed.connect(self._run)
        self.list.itemClicked.connect(self._run)
        self._filter("")
        self.move(window.mapToGlobal(QPoint((window.width() - self.width()) // 2, 56)))
        self.field.setFocus()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.KeyPress
            and event.key() in _LIST_KEYS
        ):
            QApplication.sendEvent(self.list, event)
            return True
        return False

    def _filter(self, text: str) -> None:
        """Every word must occur. Commands that start with the text come first."""
        typed = text.casefold().strip()
        found = [
            (name, place, action)
            for name, place, action in self._commands
            if all(word in f"{place} {name}".casefold() for word in typed.split())
        ]
        found.sort(key=lambda one: (not one[2].isEnabled(), not one[0].casefold().startswith(typed)))
        self._listed = [action for _, _, action in found]
        self.list.clear()
        for name, place, action in found:
            key = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            item = QTreeWidgetItem(self.list, [name, place, key])
            item.setForeground(1, self.palette().placeholderText())
            item.setDisabled(not action.isEnabled())
        if not found:
            QTreeWidgetItem(self.list, ["No command matches"]).setDisabled(True)
        self.list.setCurrentIndex(self.list.model().index(0, 0))
        rows_height = self.list.sizeHintForRow(0) * min(self.list.topLevelItemCount(), _MOST_ROWS)
        self.list.setFixedHeight(rows_height + 2 * self.list.frameWidth())
        self.setFixedSize(_WIDTH, self.sizeHint().height())

    def _run(self) -> None:
        row = self.list.currentIndex().row()
        if 0 <= row < len(self._listed) and self._listed[row].isEnabled():
            self.close()
            self._listed[row].trigger()


def _commands_of(menu: QMenu, place: str) -> Iterator[tuple[str, str, QAction]]:
    place = " > ".join(filter(None, (place, _plain(menu.title()))))
    menu.aboutToShow.emit()  # Some menus are filled only then.
    submenus = {child.menuAction(): child for child in menu.findChildren(QMenu)}
    for action in menu.actions():
        if action in submenus:
            yield from _commands_of(submenus[action], place)
        elif not action.isSeparator():
            yield _plain(action.text()), place, action


def _plain(text: str) -> str:
    return "&".join(part.replace("&", "") for part in text.split("&&"))
