"""The notes under a panel's table: whole where they fit, and otherwise a line that unfolds."""

from PySide6.QtCore import QEvent, QObject, QSize, Qt
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLabel, QScrollArea, QSizePolicy, QWidget

from lanescope.ui.widgets import Line, tool_button

_UNASKED_SHARE, _ASKED_SHARE = 0.18, 0.5
"""Of the panel's height."""
_INSET, _MARGIN = 4, 2


class Footnote(QWidget):
    def __init__(self, panel: QWidget) -> None:
        super().__init__(panel)
        self._panel, self._height = panel, 0
        self.line, self.whole, self._scroller = Line(), QLabel(wordWrap=True), QScrollArea()
        self.more = tool_button("More", "Show or fold the notes")
        self.more.setCheckable(True)
        self.more.setFixedHeight(self.fontMetrics().height() + _MARGIN)
        self.whole.setTextFormat(Qt.TextFormat.PlainText)
        self.whole.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.whole.setForegroundRole(QPalette.ColorRole.PlaceholderText)
        self._scroller.setWidget(self.whole)
        self._scroller.setWidgetResizable(True)
        self._scroller.setFrameShape(QFrame.Shape.NoFrame)
        self._scroller.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroller.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        row = QHBoxLayout(self)
        row.setContentsMargins(_INSET, _MARGIN, _INSET, 0)
        row.setSpacing(_INSET)
        row.addWidget(self.line, 1)
        row.addWidget(self._scroller, 1)
        row.addWidget(self.more, 0, Qt.AlignmentFlag.AlignBottom)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.more.toggled.connect(self._fit)
        panel.installEventFilter(self)
        self._fit()

    def text(self) -> str:
        return self.line.text()

    def setText(self, text: str) -> None:
        self.line.setText(text)
        self.whole.setText(text.replace("\n", " "))
        self._fit()

    def sizeHint(self) -> QSize:
        return QSize(0, self._height + 2 * _MARGIN)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fit()
        return False

    def _fit(self) -> None:
        width, room = self._panel.width() - 2 * _INSET, self._panel.height()
        line = self.fontMetrics().height()
        is_long = self.whole.heightForWidth(width) > max(room * _UNASKED_SHARE, line)
        is_folded = is_long and not self.more.isChecked()
        self.more.setText("More" if is_folded else "Less")
        self.more.setVisible(is_long)
        self.line.setVisible(is_folded)
        self._scroller.setVisible(not is_folded)
        if is_long:
            width -= self.more.sizeHint().width() + _INSET
        wanted = min(self.whole.heightForWidth(width), int(room * _ASKED_SHARE))
        self._height = line if is_folded else max(wanted, line)
        self.updateGeometry()
