import { Dialog } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';
import type { KernelSpec } from '@jupyterlab/services';
import { ReactWidget } from '@jupyterlab/ui-components';
import { UUID } from '@lumino/coreutils';
import React from 'react';

import { ApiError, messageOf } from '../api';
import { suggestTemplate } from '../templates';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { IRunRequest, Job } from '../types';
import { IDraft, RunForm } from './RunForm';

const RUN_BUTTON = 1;

/** What was last run from each file while this page was open. */
const lastDrafts = new Map<string, IDraft>();

/** Asks how to run the file at the Jupyter path `path`. Gives the job, or null if the user backs out. */
export async function askAndSubmit(
  model: IDequeModel,
  path: string,
  specs: KernelSpec.ISpecModels | null
): Promise<Job | null> {
  const body = new RunBody(model, path, specs);
  await new RunDialog(body).launch();
  return body.job;
}

/** Stays open until the job is accepted, so that a refusal loses nothing that was typed. */
class RunDialog extends Dialog<void> {
  private _submitting = false;

  constructor(private readonly _form: RunBody) {
    super({
      title: trans.__('Run %1 as a job', PathExt.basename(_form.path)),
      body: _form,
      buttons: [Dialog.cancelButton(), Dialog.okButton({ label: trans.__('Run') })],
      defaultButton: RUN_BUTTON,
      focusNodeSelector: 'input'
    });
  }

  resolve(index = RUN_BUTTON): void {
    if (this._submitting) {
      return;
    }
    if (index !== RUN_BUTTON) {
      return super.resolve(index);
    }
    this._submitting = true;
    void this._form.submit().then(() => {
      this._submitting = false;
      if (this._form.job) {
        super.resolve(index);
      }
    });
  }

  /** A submission under way can't be called back, so the dialog waits for its answer. */
  reject(): void {
    if (!this._submitting) {
      super.reject();
    }
  }
}

class RunBody extends ReactWidget {
  job: Job | null = null;

  private _draft: IDraft;
  private _error: ApiError | null = null;
  private _key = UUID.uuid4();
  private readonly _kernels: Record<string, string> = {};
  private readonly _isNotebook: boolean;

  constructor(
    private readonly _model: IDequeModel,
    readonly path: string,
    specs: KernelSpec.ISpecModels | null
  ) {
    super();
    this._isNotebook = path.toLowerCase().endsWith('.ipynb');
    for (const [name, spec] of Object.entries(specs?.kernelspecs ?? {})) {
      if (spec?.language === 'python') {
        this._kernels[name] = spec.display_name;
      }
    }
    const kernel = specs && specs.default in this._kernels ? specs.default : Object.keys(this._kernels)[0];
    this._draft = lastDrafts.get(path) ?? {
      name: PathExt.basename(path, PathExt.extname(path)),
      templates: '',
      time_limit: '',
      kernel: kernel ?? '',
      args: '',
      parameters: ''
    };
    _model.changed.connect(() => this.update(), this);
  }

  async submit(): Promise<void> {
    try {
      this.job = await this._model.api.submit(this._request(), this._key);
      lastDrafts.set(this.path, this._draft);
    } catch (error) {
      this._error = error instanceof ApiError ? error : new ApiError(messageOf(error), 'error');
      this.update();
    }
  }

  protected render(): JSX.Element {
    return (
      <RunForm
        model={this._model}
        draft={{ ...this._draft, templates: this._template }}
        isNotebook={this._isNotebook}
        kernels={this._kernels}
        error={this._error}
        onChange={changes => {
          this._draft = { ...this._draft, ...changes };
          this._key = UUID.uuid4();
          this.update();
        }}
      />
    );
  }

  private get _template(): string {
    return this._draft.templates || (suggestTemplate(this._model.snapshot.templates)?.name ?? '');
  }

  private _request(): IRunRequest {
    const { name, time_limit, kernel, args, parameters } = this._draft;
    return {
      file: this.path,
      name: name.trim() || undefined,
      templates: this._template ? [this._template] : undefined,
      time_limit: time_limit.trim() || undefined,
      ...(this._isNotebook
        ? { parameters: parameters.split('\n').filter(line => line.trim()) }
        : { args, kernel: kernel || undefined })
    };
  }
}
