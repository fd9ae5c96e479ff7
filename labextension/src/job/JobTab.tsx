import { ReactWidget } from '@jupyterlab/ui-components';
import type { Message } from '@lumino/messaging';
import React from 'react';

import { dequeIcon } from '../icons';
import type { IViewProps } from '../parts/props';
import { trans } from '../translation';
import { JobView } from './JobView';

export class JobTab extends ReactWidget {
  constructor(
    readonly jobId: number,
    private readonly _props: IViewProps
  ) {
    super();
    this.id = `jp-deque-job-${jobId}`;
    this.addClass('jp-deque-JobTab');
    this.node.tabIndex = -1;
    this.title.icon = dequeIcon;
    this.title.label = trans.__('Job %1', jobId);
    this.title.closable = true;
  }

  protected render(): JSX.Element {
    return <JobView {...this._props} id={this.jobId} shown={this.isVisible} onName={this._setName} />;
  }

  protected onActivateRequest(): void {
    this.node.focus();
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onAfterHide(): void {
    this.update();
  }

  protected onCloseRequest(message: Message): void {
    super.onCloseRequest(message);
    this.dispose();
  }

  private readonly _setName = (name: string): void => {
    this.title.label = this.title.caption = `${trans.__('Job %1', this.jobId)}: ${name}`;
  };
}
