import type { EChartsOption } from 'echarts';
import type { EChartsType } from 'echarts/core';
import React, { useEffect, useRef, useState } from 'react';

import { trans } from '../translation';
import { ITheme, themeOf, useThemeName } from './theme';

interface IPlotProps {
  /** What it shows, for those who can't see it. */
  label: string;
  height: number;
  /** It is drawn anew whenever this is another function. */
  option: (theme: ITheme) => EChartsOption;
  onClick?: (dataIndex: number) => void;
}

/** Every chart of the panel is one of these. */
export function Plot({ label, height, option, onClick }: IPlotProps): JSX.Element {
  const node = useRef<HTMLDivElement>(null);
  const [chart, setChart] = useState<EChartsType>();
  const [failed, setFailed] = useState(false);
  const themeName = useThemeName();
  useEffect(() => {
    const host = node.current!;
    let made: EChartsType | undefined;
    let isWanted = true;
    const observer = new ResizeObserver(() => host.clientWidth && made?.resize());
    import('./library').then(
      ({ init }) => {
        if (isWanted) {
          setChart((made = init(host, null, { renderer: 'svg' })));
          observer.observe(host);
        }
      },
      () => setFailed(true)
    );
    return () => {
      isWanted = false;
      observer.disconnect();
      made?.dispose();
    };
  }, []);
  useEffect(() => {
    const theme = themeOf(node.current!);
    const whole = { animation: false, textStyle: { fontFamily: theme.font }, ...option(theme) };
    chart?.setOption(whole, { replaceMerge: ['series', 'parallelAxis'] });
  }, [chart, option, themeName]);
  useEffect(() => {
    chart?.on('click', ({ dataIndex }) => onClick?.(dataIndex));
    return () => void (chart?.isDisposed() || chart?.off('click'));
  }, [chart, onClick]);
  return (
    <>
      {failed && <p className="jp-deque-Hint">{trans.__('The chart did not load. Reload the page.')}</p>}
      <div ref={node} className="jp-deque-Plot" style={{ height }} role="img" aria-label={label} />
    </>
  );
}
