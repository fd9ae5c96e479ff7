import { Dialog } from '@jupyterlab/apputils';

const FIRST_FIELD = ':is(input, textarea, select):not(.jp-Dialog-body:focus-within *)';

/** A dialog whose body has controls of its own, which the keyboard must reach. */
export class ControlsDialog extends Dialog<void> {
  constructor(options: Partial<Dialog.IOptions<void>> & { title: string }) {
    // JupyterLab gives the first focus once the page is idle, by when the user may have chosen a control.
    super({ ...options, focusNodeSelector: `:focus, ${FIRST_FIELD}` });
    this.node.setAttribute('aria-label', options.title);
  }

  handleEvent(event: Event): void {
    const { target } = event;
    // A stray click beside the dialog must neither discard what was typed nor take the focus.
    if (target === this.node && (event.type === 'click' || event.type === 'mousedown')) {
      return event.preventDefault();
    }
    if (event instanceof KeyboardEvent && event.key === 'Tab') {
      return this._wrapFocus(event);
    }
    // There, Enter starts a line, unfolds a part or presses a button, and must not send the form.
    const ownsEnter =
      target instanceof Element &&
      target.matches('textarea, summary, .jp-deque-Form button, [data-owns-enter]');
    if (!(ownsEnter && event instanceof KeyboardEvent && event.key === 'Enter')) {
      super.handleEvent(event);
    }
  }

  /** JupyterLab notes a dialog's first control before React has drawn ours. */
  private _wrapFocus(event: KeyboardEvent): void {
    const controls = [
      ...this.node.querySelectorAll<HTMLElement>(
        '.jp-Dialog-body :is(input, select, textarea, button, summary), .jp-Dialog-footer button'
      )
    ].filter(control => control.checkVisibility() && !control.matches(':disabled'));
    const [first, last] = [controls[0], controls.at(-1)];
    if (event.target === (event.shiftKey ? first : last)) {
      event.preventDefault();
      (event.shiftKey ? last : first)?.focus();
    }
  }
}
