import { Dialog } from '@jupyterlab/apputils';
import { ReactWidget } from '@jupyterlab/ui-components';

import { ApiError, refusalOf } from '../api';
import { ControlsDialog } from './ControlsDialog';

const ACCEPT_BUTTON = 1;

/** The body of a `FormDialog`. */
export abstract class Form<T> extends ReactWidget {
  /** Null until the server has accepted the form. */
  result: T | null = null;
  protected error: ApiError | null = null;

  /** Shows the form. Gives its result, or null if the user backs out. */
  async ask(title: string, action: string, { destroys = false } = {}): Promise<T | null> {
    const accept = (destroys ? Dialog.warnButton : Dialog.okButton)({ label: action });
    await new FormDialog(this, title, accept).launch();
    return this.result;
  }

  async submit(): Promise<void> {
    try {
      this.result = await this.send();
    } catch (error) {
      this.error = refusalOf(error);
      this.update();
    }
  }

  protected abstract send(): Promise<T>;
}

/** Stays open until the form is accepted, so that a refusal loses nothing that was typed. */
class FormDialog<T> extends ControlsDialog {
  private _submitting = false;

  constructor(
    private readonly _form: Form<T>,
    title: string,
    accept: Dialog.IButton
  ) {
    super({ title, body: _form, buttons: [Dialog.cancelButton(), accept], defaultButton: ACCEPT_BUTTON });
    this.addClass('jp-deque-FormDialog');
  }

  resolve(index = ACCEPT_BUTTON): void {
    if (this._submitting) {
      return;
    }
    if (index !== ACCEPT_BUTTON) {
      return super.resolve(index);
    }
    this._submitting = true;
    void this._form.submit().then(() => {
      this._submitting = false;
      if (this._form.result) {
        super.resolve(index);
      }
    });
  }

  /** A request under way can't be called back, so the dialog waits for its answer. */
  reject(): void {
    if (!this._submitting) {
      super.reject();
    }
  }
}
