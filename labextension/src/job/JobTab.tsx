import React from 'react';

import type { IViewProps } from '../parts/props';
import { Tab } from '../parts/Tab';
import { trans } from '../translation';
import { JobView } from './JobView';

export class JobTab extends Tab {
  constructor(
    readonly jobId: number,
    private readonly _props: IViewProps
  ) {
    super(`jp-deque-job-${jobId}`, trans.__('Job %1', jobId));
  }

  protected render(): JSX.Element {
    return <JobView {...this._props} id={this.jobId} shown={this.isVisible} onName={this.setName} />;
  }
}
