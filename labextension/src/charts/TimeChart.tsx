import React from 'react';

import { LineChart } from './LineChart';

interface ITimeChartProps<T> {
  label: string;
  samples: T[];
  read: (sample: T) => number | null;
  /** Unset: the values are percentages. */
  write?: (value: number) => string;
  /** What the scale covers besides the values. */
  range?: number[];
}

const percent = (value: number): string => `${Math.round(value)}%`;

/** A figure over time. */
export function TimeChart<T extends { time: string }>(props: ITimeChartProps<T>): JSX.Element {
  const { label, samples, read, write = percent, range = [0, 100] } = props;
  const points = samples.map((sample): [number, number | null] => [Date.parse(sample.time), read(sample)]);
  return <LineChart {...{ label, write, range }} lines={[{ name: label, points }]} />;
}
