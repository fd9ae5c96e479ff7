import React from 'react';

import { ApiError } from '../api';
import { Form } from '../parts/FormDialog';
import { trans } from '../translation';
import type { Template } from '../types';

export interface ITemplateDraft {
  /** The name to give a new template. Left out, it is not asked for. */
  name?: string;
  /** Its YAML. Left out, it is not asked for. */
  text?: string;
}

/** Asks for a template's name, its YAML, or both. */
export class TemplateForm<T extends ITemplateDraft> extends Form<Template> {
  constructor(
    private readonly _draft: T,
    private readonly _save: (draft: T) => Promise<Template>
  ) {
    super();
  }

  protected async send(): Promise<Template> {
    const { name } = this._draft;
    // The name becomes part of a URL, where these would mean another route.
    if (name !== undefined && /^\.*$/.test(name)) {
      throw new ApiError(trans.__('Give the template a name, such as finetune.'), 'invalid');
    }
    return this._save(this._draft);
  }

  protected render(): JSX.Element {
    const draft = this._draft;
    return (
      <div className="jp-deque-Form" data-wide={draft.text !== undefined}>
        {draft.name !== undefined && (
          <div className="jp-deque-Field">
            <label htmlFor="jp-deque-template-name">{trans.__('Name')}</label>
            <input
              id="jp-deque-template-name"
              defaultValue={draft.name}
              spellCheck={false}
              onChange={event => (draft.name = event.target.value.trim())}
            />
          </div>
        )}
        {draft.text !== undefined && (
          <div className="jp-deque-Field">
            <label htmlFor="jp-deque-template-text">{trans.__('YAML')}</label>
            <textarea
              id="jp-deque-template-text"
              defaultValue={draft.text}
              rows={14}
              wrap="off"
              spellCheck={false}
              onChange={event => (draft.text = event.target.value)}
            />
            <small>{trans.__('Any fields of a job. With a command or a file, it is a saved job.')}</small>
          </div>
        )}
        {this.error && <p role="alert">{this.error.message}</p>}
      </div>
    );
  }
}
