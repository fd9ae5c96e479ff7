// Only VS Code itself can tell keys and clicks from what an untouched tab sends.
// It is installed once, so raise the version in package.json with each change.
const fs = require('fs');
const vscode = require('vscode');

const TELL_EVERY_MS = 2000;

exports.activate = context => {
  const reports = process.env.DEQUE_REPORTS;
  if (!reports) {
    return;
  }
  let hasScrolled = false;
  let timer;
  const look = async () => {
    try {
      if (vscode.window.state.active || hasScrolled) {
        hasScrolled = false;
        // Only the browser answers this. One that has gone would stay active otherwise.
        await vscode.commands.executeCommand('setContext', 'deque.isActive', true);
        fs.appendFileSync(reports, `${JSON.stringify({ active_at: Date.now() / 1000 })}\n`);
      }
    } finally {
      timer = setTimeout(look, TELL_EVERY_MS);
    }
  };
  context.subscriptions.push(
    vscode.window.onDidChangeTextEditorVisibleRanges(({ textEditor }) => {
      hasScrolled ||= textEditor.document.uri.scheme !== 'output'; // that scrolls by itself
    }),
    { dispose: () => clearTimeout(timer) }
  );
  void look();
};
